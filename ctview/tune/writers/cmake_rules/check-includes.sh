# Written by ctview tune. Usage: sh check-includes.sh TABLE COMPILER ARGUMENT... SOURCE
# Runs the compiler. The precompiled header is left out unless the source is as it was verified up
# to its last #include, so that a later #define ahead of an #include takes effect.
# With --checksums in place of TABLE, it prints the checksum of each argument for that table.
checksum() {
    LC_ALL=C awk '{ text = text $0 "\n" }
        /#[ \t]*(include|import)/ { printf "%s", text; text = "" }' <"$1" | cksum | tr -cd 0-9
}
table=$1
shift
if [ "$table" = --checksums ]; then
    for source do checksum "$source" && echo; done
    exit
fi
for source do :; done
name=${source##*/}
case $name in cmake_pch.*) exec "$@" ;; esac
if grep -qxF -e "$name" -e "$name $(checksum "$source")" "$table"; then
    exec "$@"
fi
count=$#
while [ "$count" -gt 0 ]; do
    taken=1
    case "$1 ${2##*/}" in "-include cmake_pch."*) taken=2 ;; esac
    case "$1 $3 ${4##*/}" in "-Xclang -Xclang cmake_pch."*) taken=4 ;; esac
    if [ $taken = 1 ]; then set -- "$@" "$1"; fi
    shift $taken
    count=$((count - taken))
done
exec "$@"
