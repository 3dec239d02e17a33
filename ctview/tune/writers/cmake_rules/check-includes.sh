# Written by ctview tune. Usage: sh check-includes.sh TABLE COMPILER ARGUMENT... SOURCE
# Runs the compiler. The precompiled header is dropped from the command if the source has changed
# at or above its last #include, so that a new #define before an #include takes effect.
# The folder TABLE has a file for each verified checksum and source.
# With --checksums in place of TABLE, it prints the checksum of each argument.
checksum() {
    LC_ALL=C awk '{ text = text $0 "\n" }
        /#[ \t]*(include|import)/ { printf "%s", text; text = "" }' <"$1" | cksum
}
table=$1
shift
if [ "$table" = --checksums ]; then
    for source do checksum "$source"; done
    exit
fi
for source do :; done
case $source in */cmake_pch.* | *ctview-unity/unity_*) exec "$@" ;; esac
sum=$(checksum "$source")
if [ -e "$table/${sum%%[!0-9]*}-${source##*/}" ]; then
    exec "$@"
fi
option='(-Xclang )?-include(-pch)? (-Xclang )?("[^"]*cmake_pch[^"]*"|[^ ]*cmake_pch[^ ]*)'
count=$#
while [ "$count" -gt 0 ]; do
    taken=1
    case "$1 ${2##*/}" in "-include cmake_pch."*) taken=2 ;; esac
    case "$1 $3 ${4##*/}" in "-Xclang -Xclang cmake_pch."*) taken=4 ;; esac
    if [ $taken = 1 ]; then
        word=$1
        case $word in @*.rsp)
            word=$word.ctview
            sed -E "s/$option//g" "${1#@}" >"${word#@}" || exit
        esac
        set -- "$@" "$word"
    fi
    shift $taken
    count=$((count - taken))
done
exec "$@"
