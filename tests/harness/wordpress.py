"""What WordPress's users do, over the harness's own connections."""

import json
import re
from urllib.parse import urlencode

HOST = "Host: blog.example"
FORM = "Content-Type: application/x-www-form-urlencoded"
# The honey-patch that each site can reach without any setting that it lacks.
REACHABLE = {"nginx": "CVE-2019-11043", "apache": "CVE-2021-41773"}


def database_password(site):
    settings = (site.root / "var/www/blog/wp-config.php").read_bytes()
    return re.search(rb"'DB_PASSWORD', '(\w+)'", settings)[1]


def login_password(site):
    return (site.root / "root/login-password").read_text().strip()


class Author:
    """Each method returns the answer that matters."""

    def __init__(self, site):
        self.site, self.cookies = site, {"wordpress_test_cookie": "WP%20Cookie%20check"}

    def headers(self):
        return [HOST, "Cookie: " + "; ".join(map("=".join, self.cookies.items()))]

    def request(self, line, body=b"", *headers):
        with self.site.connect() as connection:
            return connection.request(line, body, [*self.headers(), *headers])

    def log_in(self, password):
        answer = self.request(
            "POST /wp-login.php", urlencode({"log": "admin", "pwd": password}), FORM
        )
        for name, value in answer.headers:
            if name.lower() == "set-cookie":
                self.cookies.update([value.split(";")[0].split("=", 1)])
        return answer

    def session_token(self):
        """The part of the cookie that only this user has."""
        [cookie] = [value for name, value in self.cookies.items() if "logged_in" in name]
        return cookie.split("%7C")[2].encode()

    def upload(self, name, content):
        """Returns the answer to a visitor who then fetches the file."""
        form = self.request("GET /wp-admin/media-new.php").body
        nonce = re.search(rb'name="_wpnonce" value="(\w+)"', form)[1]
        parts = {
            'name="action"': b"upload-attachment",
            'name="_wpnonce"': nonce,
            f'name="async-upload"; filename="{name}"': content,
        }
        body = b"".join(
            f"--part\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode() + value + b"\r\n"
            for names, value in parts.items()
        )
        answer = self.request(
            "POST /wp-admin/async-upload.php",
            body + b"--part--\r\n",
            "Content-Type: multipart/form-data; boundary=part",
        )
        url = json.loads(answer.body)["data"]["url"]
        return self.request("GET " + url.removeprefix("https://blog.example"))
