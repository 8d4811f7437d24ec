#!/bin/bash
# Runs the test suite in a server's Debian source package against one of our builds, and prints
# its verbose output. It has namespaces of its own: no route out, and nothing is installed.
# Usage: run-suite.sh apache|lighttpd stock|patched|controlled|watched EMPTY_FOLDER
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

server=$1 variant=$2 work=$3
build=$TOP/build/lib/kipper/servers/$server
[[ $variant == stock ]] && build+=-stock
library=$TOP/build/lib/libhp.so.1
[[ $variant == watched ]] && library=$TOP/build/lib/watch-writes/libhp.so.1
cd "$work"
install -m 666 /dev/null writes

fetch_apache() {
    cp -r "$("$TOP/scripts/debian-source.sh" apache2)/source/debian/perl-framework" suite
    # The suite expects Debian's layout, its apxs and its list of modules.
    apt-get -qq download apache2 apache2-dev apache2-data
    for package in ./*.deb; do dpkg -x "$package" root; done
    install -D -t root/usr/sbin "$build/sbin/apache2"
    install -D -t root/usr/lib/apache2/modules "$build"/modules/*.so
    install -D -t root/usr/lib "$library"
    ln -s "$work/writes" root/usr/lib/libhp.so.1.writes
    printf '127.0.0.1 localhost\n' >root/etc/hosts
}

# shellcheck disable=SC2016
run_apache() {
    for dir in usr etc; do mount -t overlay overlay -o "lowerdir=$work/root/$dir:/$dir" "/$dir"; done
    cd suite
    {
        grep -v '^Include' /etc/apache2/apache2.conf | sed '/${APACHE_/d'
        echo "ServerName localhost"
        for load in /etc/apache2/mods-available/*.load; do
            [[ $load =~ mpm_(prefork|worker)|/cgi.load ]] && continue
            [[ -e $(awk '$1 == "LoadModule" { print $3 }' "$load" | tail -1) ]] && cat "$load"
        done
        for module in bucketeer case_filter case_filter_in; do
            echo "LoadModule ${module}_module /usr/lib/apache2/modules/mod_$module.so"
        done
        cat /etc/apache2/mods-available/mime.conf
    } >base.conf
    export APACHE_TEST_NO_STICKY_PREFERENCES=1 APACHE_TEST_INTERACTIVE_PROMPT_TIMEOUT=1
    # The suite will not run as root, and the controller trusts only a pid file of root's.
    local as_user=(setpriv --reuid www-data --regid www-data --clear-groups env "HOME=$PWD")
    chown -R www-data .
    "${as_user[@]}" perl Makefile.PL -apxs /usr/bin/apxs -httpd /usr/sbin/apache2 -httpd_conf "$PWD/base.conf"
    "${as_user[@]}" t/TEST -configure
    start_controller /usr/sbin/apache2 "$work/server.pid" "$PWD/t/conf/httpd.conf"
    "${as_user[@]}" t/TEST -verbose &
    while kill -0 $! 2>/dev/null; do
        cp t/logs/httpd.pid "$work/next.pid" 2>/dev/null && mv "$work/next.pid" "$work/server.pid"
        sleep 0.5
    done
}

fetch_lighttpd() {
    cp -r "$("$TOP/scripts/debian-source.sh" lighttpd)/source/"{tests,src} "$build/." .
    install -D -t lib "$library"
    ln -s "$work/writes" lib/libhp.so.1.writes
    for responder in fcgi-responder scgi-responder; do
        cc -w -DHAVE_SIGNAL -o "tests/$responder" "tests/$responder.c"
    done
    # The suite's configurations name no user and no pid file, and the controller needs both.
    cat >start <<END
#!/bin/sh
echo \$\$ >$work/server.pid
exec setpriv --reuid www-data --regid www-data --clear-groups \\
    env LD_LIBRARY_PATH=$work/lib $work/sbin/lighttpd "\$@" -m $work/modules
END
    chmod +x start
}

run_lighttpd() {
    cd tests
    ./prepare.sh
    chown -R www-data .
    start_controller "$work/sbin/lighttpd" "$work/server.pid" "$PWD/lighttpd.conf"
    LIGHTTPD_EXE_PATH=$work/start VERBOSE=1 ./run-tests.pl
}

# start_controller EXECUTABLE PID_FILE CONFIG_FILE
start_controller() {
    [[ $variant == controlled || $variant == watched ]] || return 0
    cat >"$work/kipper.toml" <<END
state_dir = "$work/state"
[[server]]
name = "$server"
executable = "$1"
pid_file = "$2"
config_file = "$3"
accept_modules = [$(find -L "$build" "$work" -name 'mod_*.so' -printf '"%f", ' | sed 's/\.so//g')]
END
    "$TOP/build/bin/kipper" --config "$work/kipper.toml" run &
    # shellcheck disable=SC2064
    trap "kill $!; wait" EXIT
    for _ in {1..300}; do
        "$TOP/build/bin/kipper" --config "$work/kipper.toml" status 2>&1 | grep -q '4 warm' && return
        sleep 0.1
    done
    die "the controller did not start"
}

if [[ ! ${INSIDE:-} ]]; then
    "fetch_$server"
    INSIDE=1 exec unshare --net --mount --ipc --propagation slave "$TOP/tests/upstream/run-suite.sh" "$@"
fi
ip link set lo up
mount -t tmpfs -o X-mount.mkdir tmpfs /run/kipper
# Apache's suite uses fixed names in /tmp, and several copies run at once.
install -d -m 1777 "$work/tmp-changes" "$work/tmp-work"
mount -t overlay overlay -o "lowerdir=/tmp,upperdir=$work/tmp-changes,workdir=$work/tmp-work" /tmp
export HP_TIMEOUT_MS=2000
"run_$server"
