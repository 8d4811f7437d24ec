#!/bin/bash
# Turns a fresh Debian 13 machine into one of the Vagrantfile's.
# Usage: provision.sh single|node|balancer nginx|apache|lighttpd NETWORK CHECKOUT
set -euo pipefail
role=$1 server=$2 balancer=$3.10 packages=$4/build/packages/trixie
export DEBIAN_FRONTEND=noninteractive
install_packages() { apt-get install --yes --no-install-recommends "$@"; }
apt-get update

if [[ $role == balancer ]]; then
    install_packages haproxy
    sed "s/198\.18\.0\./$3./" "$4/packaging/examples/haproxy.cfg" >/etc/haproxy/haproxy.cfg
    exec systemctl restart haproxy
fi

service=${server/apache/apache2}
systemctl mask lxc-net
install_packages "$service" "$packages"/{kipper,kipper-decoy-root,libhp1}_*.deb
kipper-servers install "$packages"

case $role-$server in
node-nginx)
    sed -i 's/^\(\s*listen .*80 default_server\);/\1 proxy_protocol;/' /etc/nginx/sites-available/default
    echo "set_real_ip_from $balancer; real_ip_header proxy_protocol;" >/etc/nginx/conf.d/balancer.conf
    ;;
node-apache)
    a2enmod remoteip
    echo "RemoteIPProxyProtocol On" >/etc/apache2/conf-enabled/balancer.conf
    ;;
node-lighttpd)
    printf '%s\n' 'server.modules += ("mod_extforward")' 'extforward.hap-PROXY = "enable"' \
        "extforward.forwarder = (\"$balancer\" => \"trust\")" >/etc/lighttpd/conf-enabled/90-balancer.conf
    ;;
esac
systemctl restart "$service"

# A lab has no secrets to audit, so decoys are on from the start.
kipper init --force
sed -i 's/^mode = .*/mode = "decoy"/' /etc/kipper/kipper.toml
[[ $role == single ]] || sed -i "s/^# balancers = .*/balancers = [\"$balancer\"]/" /etc/kipper/kipper.toml
systemctl restart kipper
