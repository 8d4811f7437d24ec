package secrets

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
)

// settingsFiles are where applications keep their secrets, in a document root or the folder above it.
var settingsFiles = []string{
	"wp-config.php", ".env", ".env.local", ".env.production", ".env.prod", "configuration.php", "config.php",
	"config/config.php", "sites/default/settings.php", "LocalSettings.php", "app/etc/env.php",
}

// forBrowsers matches the settings that an application puts into its pages on purpose, and the samples' own values.
var (
	forBrowsers = regexp.MustCompile(`(?i)^(?:vite|mix|react_app)_|public|publishable|site_?key`)
	samples     = []string{"put your unique phrase here", "password_here", "password"}
)

// ApplicationFiles lists the places of the settings of whatever runs in these roots. Most do not exist.
func ApplicationFiles(roots []string) (paths []string) {
	for _, root := range roots {
		for _, name := range settingsFiles {
			paths = append(paths, filepath.Join(root, name), filepath.Join(root, "..", name))
		}
	}
	ofDebian, _ := filepath.Glob("/etc/wordpress/config-*.php")
	return serverconf.Unique(append(paths, ofDebian...))
}

// readApplication passes over a file that cannot be read. The server's user may be able to write
// it, and must not be able to stop hand-offs that way.
func readApplication(path string) (readings []reading) {
	text, _ := ReadText(path)
	if strings.HasSuffix(path, ".php") {
		readings = readPHP(text)
	} else if text != "" {
		readings = slices.Concat(readLines(text), readDotenv(text))
	}
	return slices.DeleteFunc(readings, func(each reading) bool {
		return forBrowsers.MatchString(each.name) || slices.Contains(samples, strings.Trim(each.value, `"'`))
	})
}
