#!/bin/bash
# Issues or renews the sites' certificate as Certbot lays it out: numbered files in archive/, and
# links to the newest in live/.
set -euo pipefail

cd /etc/letsencrypt
install -d -m 700 archive live
mkdir -p {archive,live}/blog.example
number=$(($(find archive -name 'privkey*' | wc -l) + 1))
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=blog.example \
    -keyout "archive/blog.example/privkey$number.pem" -out "archive/blog.example/fullchain$number.pem"
for name in privkey fullchain; do
    ln -sf "../../archive/blog.example/$name$number.pem" "live/blog.example/$name.pem"
done
