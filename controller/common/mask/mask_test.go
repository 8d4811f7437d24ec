package mask

import (
	"slices"
	"strings"
	"testing"

	"kipper/controller/common/incident"
)

func TestCredentialsAreMasked(t *testing.T) {
	for text, want := range map[string]string{
		"GET / HTTP/1.1\r\nCookie: a=1; b=2\r\nAuthorization: Basic eDp5\r\nHost: a": "GET / HTTP/1.1\r\nCookie: ***\r\nAuthorization: ***\r\nHost: a",
		"GET /?user=a&password=hunter2&x=1":                                          "GET /?user=a&password=***&x=1",
		"A=1\nDB_PASSWORD=hunter2\nB=2":                                              "A=1\nDB_PASSWORD=***\nB=2",
		`{"user":"a","password": "hunter 2"}`:                                        `{"user":"a","password": ***"}`,
		"wget ftp://a:hunter2@files.example/x":                                       "wget ftp://a:***@files.example/x",
		"curl -u 'a:hunter2' --token hunter2 files.example":                          "curl -u 'a:***' --token *** files.example",
		"mysql -h db -u a -phunter2 shop":                                            "mysql -h db -u a -p*** shop",
		"cat /etc/passwd; mkdir -p /tmp/x; id -u":                                    "cat /etc/passwd; mkdir -p /tmp/x; id -u",
	} {
		if got := Text(incident.Printable([]byte(text))); got != incident.Printable([]byte(want)) {
			t.Errorf("%q: got %s", text, got)
		}
	}
	got := Arguments([]string{"curl", "-H", "X-Api-Key: hunter2", "--password", "hunter2", "files.example"})
	if !slices.Equal(got, []string{"curl", "-H", "X-Api-Key: ***", "--password", "***", "files.example"}) {
		t.Errorf("got %q", got)
	}
}

func TestEveryFormOfAFieldIsMaskedAndItsNeighboursStay(t *testing.T) {
	const part = "--b\r\nContent-Disposition: form-data; name="
	for _, text := range []string{
		"user[password]=hunter2&user[name]=kept", "user%5Bpassword%5D=hunter2&a=kept", "user%255Bpassword%255D=hunter2&a=kept",
		"%70%61ssword=hunter2&a=kept", "password_confirmation=hunter2&author=kept", "pass1=hunter2&passage=kept", "pwd[]=hunter2&a=kept",
		`json=%7B%22password%22%3A%22hunter2%22%7D&a=kept`, `{"user":"kept","password_2":"hunter2"}`,
		part + "\"user[password]\"\r\n\r\nhunter2\r\n" + part + "\"name\"\r\n\r\nkept\r\n--b--",
		part + "name\r\n\r\nkept\r\n" + part + "\"pwd\"\r\nContent-Type: text/plain\r\n\r\ntwo\r\nhunter2",
		part + "pwd\r\n\r\nhunter2\r\n" + part + "name\r\n\r\nkept\r\n--b--",
		"<user>kept</user><password>hunter2</password>", `<a>kept</a><wsse:Password Type="x">hunter2`, "<pwd><![CDATA[<hunter2]]></pwd><a>kept</a>",
		`<field name="password">hunter2</field><a>kept</a>`, `<a name="token" value="hunter2"/><a name="b" value="kept"/>`, `<a password="hunter2" b="kept"/>`,
		"<methodCall><methodName>kept</methodName><value>\n <string>hunter2</string></value><value>hunter2</value>",
	} {
		if got := Text(incident.Printable([]byte(text))); strings.Contains(got, "hunter2") || !strings.Contains(got, "kept") {
			t.Errorf("%q: got %s", text, got)
		}
	}
}
