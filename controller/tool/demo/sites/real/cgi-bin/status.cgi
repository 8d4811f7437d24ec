#!/bin/sh
# REAL-SECRET: production's script
printf 'Content-Type: text/plain\n\nproduction: '
sha256sum
