#!/bin/sh
# Installs what is missing from the given groups of packages.txt: setup.sh [--list] build [cross] [test] [bench] [fuzz] [matrix]
set -eu

list=$(dirname "$0")/packages.txt
policy=/usr/sbin/policy-rc.d
servers='redis-server nginx postgresql debuginfod'

# Prints one column of the packages in the groups named by $2.
column() {
    awk -v column="$1" -v groups=" $2 " '
        /^\[/ { wanted = index(groups, " " substr($1, 2, length($1) - 2) " "); next }
        wanted && /^[a-z]/ && $column != "-" { printf "%s ", $column }' "$list"
}

# The Debian names in the groups $1, as this release has them for this processor.
debian_packages() {
    release=$(awk -F= '$1 == "VERSION_CODENAME" { print $2 }' /etc/os-release)
    architecture=${DEB_HOST_ARCH:-$(dpkg --print-architecture)}
    lacking=" $(column 1 "not-in-$release")"
    for package in $(for group in $1; do column 1 "$group $group-in-$release $group-in-$architecture"; done); do
        case $lacking in
        *" $package "*) ;;
        *) echo "$package" ;;
        esac
    done
}

# A program of the package's name counts too: other builds of Node.js bring their own npm.
missing_packages() {
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
    for package in $(debian_packages "$1"); do
        echo "$installed" | grep -qxF "installed $package" || [ -x "/usr/bin/$package" ] || printf '%s ' "$package"
    done
}

# Debian starts and enables a server as it installs it. The tests start their own, on private ports.
install_as_root() {
    if [ ! -e $policy ]; then
        trap 'rm -f $policy' EXIT
        trap 'exit 1' HUP INT TERM
        printf '#!/bin/sh\nexit 101\n' >$policy
        chmod 755 $policy
    fi
    new_servers=
    for server in $servers; do
        [ -e "/etc/init.d/$server" ] || [ -e "/lib/systemd/system/$server.service" ] || new_servers="$new_servers $server"
    done
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
    for server in $new_servers; do
        [ ! -e "/etc/init.d/$server" ] || update-rc.d "$server" disable
    done
}

name_packages_elsewhere() {
    echo "Only Debian's and Ubuntu's packages are installed automatically. To build, install:"
    echo "  Fedora: sudo dnf install $(column 2 build)"
    echo "  Arch:   sudo pacman -S --needed $(column 3 build)"
    [ "$1" = build ] || echo "Tests and benchmarks need the equivalents of the other groups in $list."
}

if [ "${1-}" = --install ]; then
    shift
    install_as_root "$@"
    exit
fi
if [ "${1-}" = --list ]; then
    shift
    debian_packages "$*"
    exit
fi
if ! command -v apt-get >/dev/null; then
    name_packages_elsewhere "$*"
    exit
fi

missing=$(missing_packages "$*")
[ -n "$missing" ] || exit 0
echo "Installing: $missing"
# shellcheck disable=SC2086 # one word per package
if [ "$(id -u)" = 0 ]; then
    install_as_root $missing
elif command -v sudo >/dev/null; then
    sudo "$0" --install $missing
else
    echo "That needs root, and sudo is not installed. As root, run: $0 $*" >&2
    exit 1
fi
