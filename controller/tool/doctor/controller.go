package doctor

import (
	"errors"
	"io/fs"
	"os"

	"kipper/controller/common/config"
	"kipper/controller/common/problem"
	"kipper/controller/tool/sites"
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
	status, verdicts, err := sites.Ask(settings)
	if err != nil {
		unasked := problem.Of("the controller", err, "")
		unasked.Cure, unasked.Warning = "start it with `systemctl start kipper`; until then no attack reaches a decoy, or is recorded", true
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
	for _, group := range sites.Grouped(verdicts) {
		if group.Reaches {
			f.pass(group.Subject() + ": an attack would reach a decoy, " + group.Why)
		} else {
			cause := "no attack would reach a decoy: " + group.Why
			f.add(problem.Problem{Subject: group.Subject(), Cause: cause, Cure: group.Cure, Warning: group.ByChoice || group.Passing})
		}
	}
}
