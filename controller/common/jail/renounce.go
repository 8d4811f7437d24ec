package jail

import (
	"fmt"
	"os"
)

// Nobody is the uid for work that a command does once.
const Nobody = 65534

// Renounce is for a command that is about to parse hostile bytes, and has opened all that it needs.
// If it runs as root, it goes on as nobody, in an empty root where the host allows one.
func Renounce() error {
	if os.Geteuid() != 0 {
		return nil
	}
	root, err := emptyRoot()
	if err != nil {
		// Root in a container may not mount.
		root, err = os.Open("/")
	}
	if err == nil {
		err = dropPrivileges(Nobody, Nobody, root)
	}
	if err != nil {
		return fmt.Errorf("giving up root: %w\nhint: run this as another user", err)
	}
	return nil
}
