#!/bin/bash
# One nginx worker, with a place for each of nginx-full's dynamic modules.
set -euo pipefail

/setup/issue-certificate.sh
sed -i 's/^worker_processes .*/worker_processes 1;/' /etc/nginx/nginx.conf
install -d -o www-data /var/www/dav
echo "The shop" >/var/www/html/index.html

useradd --no-user-group staff
echo "staff:$(</root/login-password)" | chpasswd
usermod -aG shadow www-data
printf '%s required pam_unix.so nodelay\n' auth account >/etc/pam.d/nginx

perl -MMaxMind::DB::Writer::Tree - >/etc/nginx/places.mmdb <<'END'
my $tree = MaxMind::DB::Writer::Tree->new(
    ip_version => 4, record_size => 24, database_type => 'Places', languages => ['en'],
    description => {en => 'Places'}, map_key_type_callback => sub {'utf8_string'}, remove_reserved_networks => 0);
$tree->insert_network('198.18.0.0/15', {place => 'Loopback'});
$tree->write_tree(\*STDOUT);
END

cat >/etc/nginx/sites-enabled/default <<'END'
dav_ext_lock_zone zone=locks:1m;
geoip2 /etc/nginx/places.mmdb {
    $place place;
}
upstream application {
    fair;
    server 127.0.0.1:3000;
    server 127.0.0.2:3000;
}

server {
    listen 80;
    listen 443 ssl http2;
    ssl_certificate /etc/letsencrypt/live/blog.example/fullchain.pem;
    ssl_certificate_key /etc/letsencrypt/live/blog.example/privkey.pem;
    root /var/www/html;

    location /pam/ {
        auth_pam "Staff";
        auth_pam_service_name nginx;
        auth_pam_set_pam_env on;
        proxy_pass http://127.0.0.1:3000;
    }
    location /dav/ {
        root /var/www;
        dav_methods PUT;
        dav_ext_methods PROPFIND OPTIONS LOCK UNLOCK;
        dav_ext_lock zone=locks;
    }
    location /echo/ {
        echo_read_request_body;
        echo_request_body;
        echo_location /place/;
    }
    location /place/ {
        return 200 "from $place";
    }
    location /subs/ {
        subs_filter_types *;
        subs_filter "said (\w+)" "wrote $1" r;
        proxy_pass http://127.0.0.1:3000;
    }
    location /fair/ {
        proxy_pass http://application;
    }
}

server {
    listen 3000;
    location / {
        echo_read_request_body;
        echo -n "said ";
        echo_request_body;
    }
}
END

cat >>/etc/nginx/nginx.conf <<'END'
stream {
    geoip2 /etc/nginx/places.mmdb {
        $place place;
    }
    map $place $destination {
        Loopback 127.0.0.1:3000;
    }
    log_format places '$remote_addr $place';
    server {
        listen 9000;
        access_log /var/log/nginx/stream.log places buffer=64k;
        proxy_pass $destination;
    }
}
END
