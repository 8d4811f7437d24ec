"""How an admin would have set up each of Debian's servers, with a TLS site and a module."""

COMMON = """
apt-get -qq update
mkdir -p /srv/shop/www/dav /srv/shop/static/img
echo "The shop" | tee /srv/shop/www/{,dav/}index.html
echo "An image" >/srv/shop/static/img/a.txt
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
    -addext subjectAltName=DNS:localhost -keyout /etc/ssl/private/shop.key -out /etc/ssl/shop.pem
"""

SITES = {
    "nginx": """
apt-get install -qq --no-install-recommends nginx libnginx-mod-stream
cat >/etc/nginx/sites-available/default <<END
server {
    listen 80;
    listen 443 ssl;
    server_name localhost;
    ssl_certificate /etc/ssl/shop.pem;
    ssl_certificate_key /etc/ssl/private/shop.key;
    root /srv/shop/www;
    location /dav/ { dav_methods COPY; }
}
END
# nginx drops its environment when it upgrades itself, and emulation needs this one.
echo 'env HP_TIMEOUT_MS;' >>/etc/nginx/nginx.conf
systemctl restart nginx
""",
    "apache": """
apt-get install -qq --no-install-recommends apache2
cat >/etc/apache2/sites-available/shop.conf <<END
<VirtualHost *:443>
    ServerName localhost
    DocumentRoot /srv/shop/www
    SSLEngine on
    SSLCertificateFile /etc/ssl/shop.pem
    SSLCertificateKeyFile /etc/ssl/private/shop.key
    <Directory /srv/shop/www>
        Require all granted
    </Directory>
</VirtualHost>
END
echo 'ServerName localhost' >>/etc/apache2/apache2.conf
a2enmod -q ssl
a2ensite -q shop
systemctl restart apache2
""",
    "lighttpd": """
apt-get install -qq --no-install-recommends lighttpd lighttpd-mod-openssl
sed -i 's|/var/www/html|/srv/shop/www|' /etc/lighttpd/lighttpd.conf
cat >/etc/lighttpd/conf-enabled/50-shop.conf <<'END'
server.modules += ("mod_openssl")
alias.url += ("/img" => "/srv/shop/static/img/")
$SERVER["socket"] == ":443" {
    ssl.engine = "enable"
    ssl.pemfile = "/etc/ssl/shop.pem"
    ssl.privkey = "/etc/ssl/private/shop.key"
    ssl.openssl.ssl-conf-cmd = ("MinProtocol" => "TLSv1.2", "Options" => "-KTLS")
}
END
systemctl restart lighttpd
""",
}

# curl's arguments for a request that each site's honey-patches know.
PROBES = {
    "nginx": "-H 'Range: bytes=-17208,-9223372036854758792' https://localhost/index.html",
    "apache": "--path-as-is https://localhost/icons/.%2e/.%2e/.%2e/.%2e/etc/passwd",
    "lighttpd": "--path-as-is https://localhost/img../planted.txt",
}
