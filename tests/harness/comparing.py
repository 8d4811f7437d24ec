"""Answers in a form that is the same for two runs of one server."""

import re

# What differs between two runs of one program: times, and values made from them or by chance.
VARYING = re.compile(rb"(?im)^(Date|Last-Modified|ETag): .*|(boundary=|^--)\w+")


def comparable(site, probe):
    with site.connect() as connection:
        answer = connection.raw_answer(probe)
    if b"boundary=" in answer:
        # Apache's is a random number without leading zeros, so its length varies too.
        answer = re.sub(rb"Content-Length: \d+", b"", answer, count=1)
    return VARYING.sub(b"", answer)
