#!/bin/sh
# Makes a Debian package of an installation: deb.sh STAGED_ROOT VERSION FOLDER_FOR_THE_PACKAGE
set -eu
umask 022

root=$(realpath "$1")
strip --remove-section=.comment "$root/usr/bin/stakeout"
gzip -9n "$root/usr/share/man/man1/stakeout.1"

# dpkg-shlibdeps runs only in what looks like a source package.
mkdir -p "$root/DEBIAN" "$root/../debian"
: >"$root/../debian/control"
depends=$(cd "$root/.." && dpkg-shlibdeps -O "$root/usr/bin/stakeout")

cat - "$(dirname "$0")/control" >"$root/DEBIAN/control" <<END
Version: $2
Architecture: $(dpkg --print-architecture)
Installed-Size: $(du -sk "$root/usr" | cut -f 1)
Depends: ${depends#shlibs:Depends=}
END
chmod -R u=rwX,go=rX "$root"
dpkg-deb --root-owner-group --build "$root" "$3"
