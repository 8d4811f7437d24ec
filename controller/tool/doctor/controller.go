package doctor

import (
	"errors"
	"io/fs"
	"os"

	"kipper/controller/common/config"
	"kipper/controller/common/problem"
	"kipper/controller/tool/adminclient"
)

// askController adds what the running controller knows. A host that is not set up yet has none.
func (f *findings) askController(configPath string) {
	if _, err := os.Stat(configPath); errors.Is(err, fs.ErrNotExist) && configPath == config.DefaultPath {
		return
	}
	settings, err := config.Load(configPath)
	if err != nil {
		f.add(problem.Of("the configuration", err, "mend the file; `kipper config check` checks it"))
		return
	}
	status, err := adminclient.Client(settings.AdminSocket()).Status()
	if err != nil {
		unasked := problem.Of("the controller", err, "")
		unasked.Cure, unasked.Warning = "start it with `systemctl start kipper`; until then attempts are not recorded", true
		f.add(unasked)
		return
	}
	if status.Disarmed != "" {
		status.Problems = append(status.Problems, problem.Problem{
			Subject: "hand-offs are disarmed", Cause: status.Disarmed,
			Cure: "run `kipper audit`; if it is clean, replace the key; then run `kipper rearm`",
		})
	}
	if len(status.Problems) == 0 {
		f.pass("the running controller has no problem")
	}
	for _, found := range status.Problems {
		f.add(found)
	}
}
