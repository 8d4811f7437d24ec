#!/bin/bash
# After apache-wordpress.sh: one Apache worker, with a place for each module that the site adds.
# Usage: apache-modules.sh prefork|event
set -euo pipefail

if [[ $1 == event ]]; then
    # Debian's PHP is not for threads.
    a2dismod -q 'php*' mpm_prefork
    a2enmod -q mpm_event
    limits=$'ThreadsPerChild 64\nMaxRequestWorkers 64\nMaxSpareThreads 128'
else
    limits=$'MaxRequestWorkers 1\nMinSpareServers 1'
fi

mkdir /var/www/html/{expires,headers,security,unique}
echo "A page" | tee /var/www/html/{expires,headers,security,unique}/index.html
cat >/var/www/html/session.php <<'END'
<?php
session_start();
$_SESSION['said'] = $_POST['say'];
// Both of these outlive the request.
putenv('SAID=' . $_POST['say']);
define('SHORTINIT', true);
require '/var/www/blog/wp-load.php';
$database = new mysqli('p:' . DB_HOST, DB_USER, DB_PASSWORD, DB_NAME);
echo 'said ', $database->execute_query('SELECT ?', [$_SESSION['said']])->fetch_column();
END

cat >/etc/apache2/sites-enabled/modules.conf <<END
StartServers 1
ServerLimit 1
$limits
KeepAliveTimeout 120
BufferedLogs On

<VirtualHost *:443>
    ServerName localhost
    DocumentRoot /var/www/html
    SSLEngine on
    SSLCertificateFile /etc/letsencrypt/live/blog.example/fullchain.pem
    SSLCertificateKeyFile /etc/letsencrypt/live/blog.example/privkey.pem

    <Location /expires/>
        ExpiresActive On
        ExpiresDefault A7777
    </Location>
    <Location /headers/>
        Header echo ^X-Say
    </Location>
    <Location /unique/>
        Header set X-Unique "id %{UNIQUE_ID}e"
    </Location>
    # Collections are kept between requests, and a refusal goes to the audit log.
    <Location /security/>
        SecRuleEngine On
        SecAction "id:1,phase:2,pass,nolog,initcol:user=%{ARGS.say},setvar:user.said=%{ARGS.say}"
        SecRule ARGS:say "@rx (\\w+)" "id:2,phase:2,capture,deny,status:402,logdata:%{TX.1}"
    </Location>
</VirtualHost>
END
