// Package config reads the controller's one TOML file. docs/configuration.md describes each key.
package config

import (
	"path/filepath"
	"time"

	"kipper/controller/common/incident"
	"kipper/controller/common/paths"
	"kipper/controller/common/plan"
)

// DefaultPath is where the file is unless --config says otherwise.
const DefaultPath = "/etc/kipper/kipper.toml"

// Config is the whole file.
type Config struct {
	Mode      string      `toml:"mode"`
	Socket    string      `toml:"socket"`
	StateDir  string      `toml:"state_dir"`
	Node      string      `toml:"node"`
	Heartbeat Duration    `toml:"heartbeat"`
	Patches   Patches     `toml:"patches"`
	Traps     Traps       `toml:"traps"`
	Admission Admission   `toml:"admission"`
	Decoys    Decoys      `toml:"decoys"`
	Deadlines Deadlines   `toml:"deadlines"`
	Network   FakeNetwork `toml:"network"`
	Secrets   Secrets     `toml:"secrets"`
	Snapshot  Snapshot    `toml:"snapshot"`
	Evidence  Evidence    `toml:"evidence"`
	Console   Listener    `toml:"console"`
	Metrics   Listener    `toml:"metrics"`
	Outputs   []Output    `toml:"output,omitempty"`
	Servers   []Server    `toml:"server"`
}

// Decoys sizes the pool and each container.
type Decoys struct {
	Handoff     string   `toml:"handoff"`
	Warm        int      `toml:"warm"`
	Max         int      `toml:"max"`
	MemoryMB    int      `toml:"memory_mb"`
	DiskMB      int      `toml:"disk_mb"`
	Processes   int      `toml:"processes"`
	CPUPercent  int      `toml:"cpu_percent"`
	Lifetime    Duration `toml:"lifetime"`
	IdleTimeout Duration `toml:"idle_timeout"`
	Lease       Duration `toml:"lease"`
	Remember    Duration `toml:"remember"`
	RememberMB  int      `toml:"remember_mb"`
	BaseImage   string   `toml:"base_image"`
}

// Deadlines bound the work of one hand-off.
type Deadlines struct {
	Stage          Duration `toml:"stage"`
	ContainerStart Duration `toml:"container_start"`
	Answer         Duration `toml:"answer"`
}

// Values of Config.Mode and Admission.Browsers.
const Decoy, Observe = plan.Decoy, plan.Observe

// FakeNetwork is the world outside, as a decoy sees it.
type FakeNetwork struct {
	Ports []Port `toml:"port"`
}

// Port is a TCP port that is open at every address. It answers HTTP, or shows its Banner.
type Port struct {
	Number int    `toml:"number"`
	HTTP   bool   `toml:"http"`
	Page   string `toml:"page"`
	Banner string `toml:"banner"`
}

var defaultPorts = []Port{
	{Number: 21, Banner: "220 FTP server ready.\r\n"},
	{Number: 22, Banner: "SSH-2.0-OpenSSH_9.2p1\r\n"},
	{Number: 25, Banner: "220 mail ESMTP\r\n"},
	{Number: 80, HTTP: true}, {Number: 8000, HTTP: true}, {Number: 8080, HTTP: true},
	{Number: 443}, {Number: 4444},
}

// Secrets are credentials to replace beyond those that Kipper finds by itself.
type Secrets struct {
	Values   []string  `toml:"values"`
	Files    []string  `toml:"files"`
	Patterns []Pattern `toml:"patterns"`
}

// Default returns the settings of an empty file.
func Default() Config {
	return Config{
		Mode:     Decoy,
		Socket:   "/run/kipper/workers.sock",
		StateDir: "/var/lib/kipper",
		Traps:    Traps{Enabled: true, Folder: DefaultTrapsFolder},
		Admission: Admission{
			Browsers: Observe, AddressPerMinute: 20, PrefixPerMinute: 60, TotalPerMinute: 120, AddressAtOnce: 4, PrefixAtOnce: 8,
		},
		Decoys: Decoys{
			Handoff: incident.Prepared, Warm: 4, Max: 32, MemoryMB: 256, DiskMB: 64, Processes: 64, CPUPercent: 50,
			Lifetime: Duration{Duration: 10 * time.Minute}, IdleTimeout: Duration{Duration: time.Minute},
			Lease: Duration{Duration: 5 * time.Minute}, Remember: Duration{Duration: 24 * time.Hour}, RememberMB: 4, BaseImage: paths.DecoyRoot(),
		},
		Deadlines: Deadlines{
			Stage: Duration{Duration: 5 * time.Second}, ContainerStart: Duration{Duration: 30 * time.Second}, Answer: Duration{Duration: 5 * time.Second},
		},
		Snapshot:  Snapshot{Pages: 20_000, TotalMB: 4096, FileMB: 256, PerSecond: 100, Time: Duration{Duration: time.Hour}, Refresh: Duration{Duration: 24 * time.Hour}},
		Heartbeat: Duration{Duration: 5 * time.Minute},
		Evidence:  Evidence{IncidentMB: 16, TotalMB: 2048, Incidents: 200_000, Retention: Duration{Duration: 180 * 24 * time.Hour}},
		Console:   Listener{Listen: "127.0.0.1:8741"},
	}
}

// AdminSocket is where the command reaches a running controller.
func (c *Config) AdminSocket() string { return filepath.Join(c.StateDir, "admin.sock") }

// LeasesDir is where workers look up the files that sources have written in their decoys.
func (c *Config) LeasesDir() string { return c.Socket + ".leases" }

// TrapTable is where a server's workers find its traps.
func (c *Config) TrapTable(server string) string { return c.Socket + ".traps-" + server }

// Database holds the incidents.
func (c *Config) Database() string { return filepath.Join(c.StateDir, "incidents", "incidents.db") }
