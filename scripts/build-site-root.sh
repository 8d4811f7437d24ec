#!/bin/bash
# Prints the layers of the Debian root in which tests run real sites, for in-site-root.sh:
# an installed WordPress, over Debian's packages. Nothing of Kipper's is in them.
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

packages=(
    nginx-full php-fpm python3-certbot-nginx
    apache2 libapache2-mod-php libapache2-mod-security2 modsecurity-crs python3-certbot-apache
    wordpress wordpress-theme-twentytwentythree mariadb-server
    libmaxmind-db-writer-perl libnet-works-perl # a database for nginx's geoip2 modules
    iproute2 logrotate openssl procps sudo systemd-standalone-tmpfiles
    libprotobuf-c1 lxc # Kipper's own dependencies
)

install_packages() {
    suite_sources deb "$SUITE" >sources.list
    mmdebstrap --mode=root --variant=minbase --include="${packages[*]}" \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        "$SUITE" "$1/root" sources.list
}

install_wordpress() {
    "$TOP/scripts/in-site-root.sh" "$base/root" "$PWD" "$TOP/tests/sites:/setup" -- /setup/install-wordpress.sh
    mv changes "$1/root"
}

base=$(cached site-packages "$(fingerprint "${packages[@]}" "$(declare -f install_packages)")" install_packages)
wordpress=$(cached site-wordpress \
    "$(fingerprint "${base##*/}" "$TOP/tests/sites/install-wordpress.sh")" install_wordpress)
echo "$wordpress/root:$base/root"
