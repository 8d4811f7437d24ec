#!/bin/bash
# WordPress on Apache's prefork and mod_php, behind ModSecurity with Debian's rules. It has a
# folder behind a login, and stray copies of its settings.
set -euo pipefail

/setup/issue-certificate.sh
find /usr/lib/python3/dist-packages/certbot_apache -name current-options-ssl-apache.conf \
    -exec cp {} /etc/letsencrypt/options-ssl-apache.conf \;

a2enmod -q expires headers rewrite security2 ssl
# The status engine reports to ModSecurity's makers.
sed 's/^SecStatusEngine On/SecStatusEngine Off/' /etc/modsecurity/modsecurity.conf-recommended \
    >/etc/modsecurity/modsecurity.conf

cd /var/www/blog
for ending in .save .txt _bak; do cp -p wp-config.php "wp-config.php$ending"; done
cat >.htaccess <<'END'
# BEGIN WordPress
<IfModule mod_rewrite.c>
RewriteEngine On
RewriteRule .* - [E=HTTP_AUTHORIZATION:%{HTTP:Authorization}]
RewriteBase /
RewriteRule ^index\.php$ - [L]
RewriteCond %{REQUEST_FILENAME} !-f
RewriteCond %{REQUEST_FILENAME} !-d
RewriteRule . /index.php [L]
</IfModule>
# END WordPress
END
mkdir staff
echo "The team" >staff/index.html
echo "staff:$(openssl passwd -apr1 -in /root/login-password)" >/etc/apache2/staff.htpasswd
cat >staff/.htaccess <<'END'
AuthType Basic
AuthName "Staff"
AuthUserFile /etc/apache2/staff.htpasswd
Require valid-user
END

a2dissite -q 000-default
cat >/etc/apache2/sites-enabled/blog.conf <<'END'
ServerName blog.example

<VirtualHost *:80>
    Redirect permanent / https://blog.example/
</VirtualHost>

<VirtualHost *:443>
    ServerName blog.example
    DocumentRoot /var/www/blog
    <Directory /var/www/blog>
        AllowOverride All
    </Directory>
    CustomLog ${APACHE_LOG_DIR}/access.log combined

    ExpiresActive On
    ExpiresByType text/css "access plus 1 week"
    Header always set Strict-Transport-Security "max-age=31536000"

    SSLCertificateFile /etc/letsencrypt/live/blog.example/fullchain.pem
    SSLCertificateKeyFile /etc/letsencrypt/live/blog.example/privkey.pem
    Include /etc/letsencrypt/options-ssl-apache.conf
</VirtualHost>
END

service mariadb start
