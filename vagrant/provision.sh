#!/bin/bash
# Turns a fresh Debian 13 machine into one of the Vagrantfile's.
# Usage: provision.sh single|node|balancer nginx|apache|lighttpd NETWORK SYNCED_FOLDERS
set -euo pipefail
role=$1 server=$2 balancer=$3.10 repo=$4/repo
export DEBIAN_FRONTEND=noninteractive
install_packages() { apt-get install --yes --no-install-recommends "$@"; }
install -D -m 644 "$repo/kipper.asc" /etc/apt/keyrings/kipper.asc
echo "deb [signed-by=/etc/apt/keyrings/kipper.asc] file:$repo trixie main" >/etc/apt/sources.list.d/kipper.list
apt-get update

if [[ $role == balancer ]]; then
    install_packages haproxy
    sed "s/198\.18\.0\./$3./" "$4/packaging/examples/haproxy.cfg" >/etc/haproxy/haproxy.cfg
    exec systemctl restart haproxy
fi

service=${server/apache/apache2}
systemctl mask lxc-net
install_packages "$service" kipper
if [[ $(kipper-servers status "$server") != *honey-patched ]]; then
    echo "the repository has no honey-patched $server as new as Debian's; run 'make repo' again" >&2
    exit 1
fi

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
