package config

import (
	"strings"
	"testing"
)

func TestMistakesInReportingNameTheirCause(t *testing.T) {
	const hook = "[[output]]\ntype = 'webhook'\nurl = 'https://hooks.example.org/hunter2'\n"
	for text, cause := range map[string]string{
		"node = 'web 1'":                                "letters, digits",
		"console.listen = '0.0.0.0:8741'":               "needs cert_file",
		"metrics.listen = '9741'":                       "must be like",
		"evidence.total_mb = 4":                         "from 16",
		"[[output]]\ntype = 'mail'":                     "one of: file, syslog, webhook",
		"[[output]]\ntype = 'file'\npath = 'events'":    "absolute path",
		"[[output]]\ntype = 'syslog'\naddress = 'siem'": "must be like",
		"[[output]]\ntype = 'webhook'\nurl = 'hunter2'": "must start with",
		hook + "threshold = 'high'":                     "one of: probe",
		hook + "path = '/events'":                       "a webhook output takes",
		hook + "cert_file = '/cert.pem'":                "go together",
		hook + hook:                                     "the same place",
	} {
		if _, err := Parse([]byte(text + server)); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: wanted an error with %q, got %v", text, cause, err)
		}
	}
	settings, err := Parse([]byte(hook + server))
	if err != nil {
		t.Fatal(err)
	}
	if settings.HideSecrets(); settings.Outputs[0].URL != "https://hooks.example.org/(not shown)" {
		t.Errorf("got %s", settings.Outputs[0].URL)
	}
}
