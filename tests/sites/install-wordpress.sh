#!/bin/bash
# Installs WordPress at https://blog.example, in /var/www/blog. The result is cached.
set -euo pipefail

printf '127.0.0.1 localhost web\n' >/etc/hosts
: >/etc/resolv.conf
# Each test copies the database's files, so they are kept small.
printf '[mysqld]\ninnodb_log_file_size = 8M\n' >/etc/mysql/mariadb.conf.d/90-small.cnf
service mariadb start

database_password=$(openssl rand -hex 16)
mariadb <<END
CREATE DATABASE blog;
GRANT ALL ON blog.* TO blog@localhost IDENTIFIED BY '$database_password';
END

# Debian links some of its files to other packages'. Those of packages that it only suggests dangle.
mkdir /var/www/blog
cd /usr/share/wordpress
find -L . ! -type l ! -name .htaccess -print0 | tar --null --no-recursion --dereference -T - -c | tar -x -C /var/www/blog
cd /var/www/blog
cat >wp-config.php <<END
<?php
define('DB_NAME', 'blog');
define('DB_USER', 'blog');
define('DB_PASSWORD', '$database_password');
define('DB_HOST', 'localhost');
define('WP_HOME', 'https://blog.example');
define('WP_SITEURL', WP_HOME);
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('DISABLE_WP_CRON', true);
\$table_prefix = 'wp_';
defined('ABSPATH') || define('ABSPATH', __DIR__ . '/');
require_once ABSPATH . 'wp-settings.php';
END

openssl rand -hex 16 >/root/login-password
php <<'END'
<?php
define('WP_INSTALLING', true);
function wp_new_blog_notification() {}
require 'wp-load.php';
require 'wp-admin/includes/upgrade.php';
wp_install('The blog', 'admin', 'admin@blog.example', true, '', trim(file_get_contents('/root/login-password')));
update_option('permalink_structure', '/%postname%/');
delete_option('rewrite_rules');
END

mkdir -p wp-content/uploads
chown -R www-data: wp-content
chown root:www-data wp-config.php
chmod 640 wp-config.php
service mariadb stop
