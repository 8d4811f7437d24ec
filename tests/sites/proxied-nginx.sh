#!/bin/bash
# nginx in front of an application, and itself behind another nginx that pools its connections.
# The other one listens on port 8000, stays Debian's own, and plays the application too.
set -euo pipefail

mkdir -p /var/www/shop/static
echo "The shop" >/var/www/shop/static/index.html
rm /etc/nginx/sites-enabled/default
cat >/etc/nginx/sites-enabled/shop <<'END'
upstream application {
    server 127.0.0.1:3000;
}

server {
    listen 80;
    server_name shop.example;
    root /var/www/shop;
    access_log /var/log/nginx/connections.log connections;

    location /static/ {
    }
    location / {
        proxy_pass http://application;
    }
}
END
cat >/etc/nginx/conf.d/connections.conf <<'END'
log_format connections '$connection $request_uri';
END

install -D /usr/sbin/nginx /opt/front/nginx
cat >/opt/front/nginx.conf <<'END'
user www-data;
pid /run/front.pid;
error_log /opt/front/error.log;
events {
}

http {
    access_log off;
    upstream origin {
        server 198.18.0.1:80;
        keepalive 8;
    }
    server {
        listen 8000;
        location / {
            proxy_pass http://origin;
            proxy_bind 198.18.0.2;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Host $host;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        }
    }
    server {
        listen 127.0.0.1:3000;
        default_type text/html;
        location = / {
            return 200 '<link href="/static/site.css"> <a href="/basket">Basket</a> <a href="/offers?page=2">Offers</a>
                <a href="/static/">About</a> <a href="/static/office/rota.txt">Rota</a>';
        }
        location = /basket {
            return 200 "The application, for $http_cookie";
        }
        location = /offers {
            return 200 "Page $arg_page of the offers, at $msec";
        }
        location / {
            return 404 "The shop has no $uri";
        }
    }
}
END
/opt/front/nginx -c /opt/front/nginx.conf
