#!/bin/sh
printf 'Content-Type: text/plain\n\nreceived: '
sha256sum
