#!/bin/bash
# Gives any of the sites what real ones have and the public does not get. Each private text is
# "private-KIND-" and the same random ending, which /root/private-ending holds.
set -euo pipefail

ending=$(openssl rand -hex 8 | tee /root/private-ending)
plant() {
    install -D -o www-data -g www-data /dev/null "$2"
    echo "private-$1-$ending" >"$2"
}

if [[ -d /var/www/shop ]]; then
    cd /var/www/shop/static
    plant office office/rota.txt
    plant unlinked exports/customers.csv
    plant backup backup_2026-01-01-db.gz
    echo "SESSION_SECRET=private-settings-$ending" >../.env
    echo 'body { background: url("logo.svg") }' >site.css
    echo '<svg/>' >logo.svg
    sed -i "s|location /static/ {|location /static/office/ { allow 127.0.0.1; allow 10.0.0.0/8; deny all; }\n&|
        s|proxy_pass .*|&\nproxy_set_header X-Origin-Auth private-header-$ending;|" /etc/nginx/sites-enabled/shop
    exit
fi

cd /var/www/blog
plant unlinked wp-content/uploads/2026/01/contract.txt
plant backup wp-content/backup_2026-01-01-db.gz
plant archive wp-content/ai1wm-backups/blog.wpress
plant office wp-content/uploads/office/rota.txt
echo "A brochure" >wp-content/uploads/2026/01/brochure.txt
chown -R www-data: wp-content/uploads
sed -i "2i define('AUTH_KEY', 'private-settings-$ending');" wp-config.php

if [[ -d /etc/nginx ]]; then
    plant denied wp-content/uploads/invoices/1.txt
    plant staff /var/www/team/staff/index.html
    plant loopback /var/www/status/index.html
    echo '<a href="/staff/">Staff</a> <a href="http://127.0.0.1:8080/">Status</a>' >/var/www/team/index.html
    sed -i "s|location / {|location ^~ /wp-content/uploads/office/ { allow 127.0.0.1; deny all; }\n&|
        s|fastcgi_pass .*|&\nfastcgi_param LICENCE private-header-$ending;|" /etc/nginx/sites-enabled/blog
else
    plant denied wp-content/uploads/invoices/1.txt
    plant staff staff/index.html
    echo "Require all denied" >wp-content/uploads/invoices/.htaccess
    echo "Require local" >wp-content/uploads/office/.htaccess
    sed -i "1i Define LICENCE private-header-$ending
        s|ExpiresActive On|&\nSetEnv LICENCE \${LICENCE}|" /etc/apache2/sites-enabled/blog.conf
fi

# The first post links to what the server keeps from outsiders, and to one upload that it does not.
links=""
for path in staff/ wp-content/uploads/{invoices/1.txt,office/rota.txt,2026/01/brochure.txt}; do
    links+="<a href=\"/$path\">$path</a> "
done
mariadb blog -e "UPDATE wp_posts SET post_content = CONCAT(post_content, '$links') WHERE post_name = 'hello-world'"
