package config

import (
	"strings"
	"testing"
)

func TestMistakesInReportingNameTheirCause(t *testing.T) {
	const hook = "[[output]]\ntype = 'webhook'\nurl = 'https://hooks.example.org/hunter2'\n"
	for text, cause := range map[string]string{
		"node = 'web 1'":                                                      "letters, digits",
		"console.listen = '0.0.0.0:8741'":                                     "needs cert_file",
		"metrics.listen = '9741'":                                             "must be like",
		"evidence.total_mb = 4":                                               "from 16",
		"[[output]]\ntype = 'mail'":                                           "one of: file, syslog, webhook",
		"[[output]]\ntype = 'file'\npath = 'events'":                          "absolute path",
		"[[output]]\ntype = 'syslog'\naddress = 'siem'":                       "must be like",
		"[[output]]\ntype = 'webhook'\nurl = 'hunter2'":                       "must start with",
		hook + "threshold = 'high'":                                           "one of: probe",
		hook + "path = '/events'":                                             "a webhook output takes",
		hook + "cert_file = '/cert.pem'":                                      "go together",
		hook + "headers = { 'A: b' = 'hunter2' }":                             "without its colon",
		hook + "headers = { Host = 'a' }":                                     "cannot be set",
		hook + "header_files = { Authorization = 'Bearer hunter2' }":          "absolute path of a file",
		hook + "headers = { a = 'hunter2' }\nheader_files = { A = '/a' }":     "set twice",
		hook + "username = 'a'":                                               "go together",
		hook + "index = 'a'":                                                  "a webhook output takes",
		"[[output]]\ntype = 'opensearch'\nurl = 'http://a'\nindex = 'Kipper'": "small letters",
		hook + hook: "the same place",
	} {
		if _, err := Parse([]byte(text + server)); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: wanted an error with %q, got %v", text, cause, err)
		}
	}
	settings, err := Parse([]byte("evidence.retention = '90d'\n" + hook + "headers = { X-Key = 'hunter2' }\n" + server))
	if err != nil {
		t.Fatal(err)
	}
	shown, err := settings.Shown()
	if text := string(shown); err != nil || strings.Contains(text, "hunter2") || !strings.Contains(text, "hooks.example.org/(not shown)") || !strings.Contains(text, "2160h") {
		t.Errorf("got %s, %v", shown, err)
	}
	if settings.Outputs[0].Headers["X-Key"] != "hunter2" {
		t.Error("showing the settings has changed them")
	}
}
