#!/bin/bash
# WordPress on nginx-full and PHP-FPM, as Certbot leaves it. Beside it are a site with a folder
# behind a login, and one on loopback only.
set -euo pipefail

/setup/issue-certificate.sh
cp /usr/lib/python3/dist-packages/certbot/ssl-dhparams.pem /etc/letsencrypt/
find /usr/lib/python3/dist-packages/certbot_nginx -name options-ssl-nginx.conf -exec cp {} /etc/letsencrypt/ \;

mkdir -p /var/www/{blog/wp-content/uploads/invoices,team/staff,status}
echo "An invoice" >/var/www/blog/wp-content/uploads/invoices/1.txt
echo "The team" | tee /var/www/team/{,staff/}index.html
echo "All is well" >/var/www/status/index.html
echo "staff:$(openssl passwd -apr1 -in /root/login-password)" >/etc/nginx/staff.htpasswd

service=$(basename /etc/init.d/php*-fpm)
rm /etc/nginx/sites-enabled/default
cat >/etc/nginx/sites-enabled/blog <<END
server {
    server_name blog.example;
    root /var/www/blog;
    index index.php;
    client_max_body_size 8m;
    gzip_types text/css application/javascript;

    location / {
        try_files \$uri \$uri/ /index.php?\$args;
    }
    location ^~ /wp-content/uploads/invoices/ {
        deny all;
    }
    location ~ \.php(/|\$) {
        include snippets/fastcgi-php.conf;
        fastcgi_pass unix:/run/php/$service.sock;
    }

    listen 443 ssl http2; # managed by Certbot
    ssl_certificate /etc/letsencrypt/live/blog.example/fullchain.pem; # managed by Certbot
    ssl_certificate_key /etc/letsencrypt/live/blog.example/privkey.pem; # managed by Certbot
    include /etc/letsencrypt/options-ssl-nginx.conf; # managed by Certbot
    ssl_dhparam /etc/letsencrypt/ssl-dhparams.pem; # managed by Certbot
}

server {
    if (\$host = blog.example) {
        return 301 https://\$host\$request_uri;
    } # managed by Certbot

    listen 80;
    server_name blog.example;
    return 404; # managed by Certbot
}
END
cat >/etc/nginx/sites-enabled/others <<'END'
server {
    listen 80;
    server_name team.example;
    root /var/www/team;
    location /staff/ {
        auth_basic "Staff";
        auth_basic_user_file staff.htpasswd;
    }
}

server {
    listen 127.0.0.1:8080;
    root /var/www/status;
}
END

cat >>/etc/nginx/nginx.conf <<'END'
stream {
    server {
        listen 127.0.0.1:3307;
        proxy_pass 127.0.0.1:3306;
    }
}
END

service mariadb start
service "$service" start
