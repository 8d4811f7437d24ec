#!/bin/sh
cat >/dev/null
text="proxy: ${HTTP_PROXY:-none}"
printf 'Content-Type: text/plain\nContent-Length: %d\n\n%s' "${#text}" "$text"
