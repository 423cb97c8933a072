# Prints the links of the test site's page $1. It uses only builtins, to keep the crawls quick.
set -e
url=${1#http://}
host=${url%%/*}
exec 3<>"/dev/tcp/${host%:*}/${host#*:}"
printf 'GET /%s HTTP/1.1\r\n\r\n' "${url#*/}" >&3
read -r _ status _ <&3
[[ $status == 200 ]]
while IFS='"' read -r _ link _; do
    [[ -z $link ]] || echo "http://$host$link"
done <&3
