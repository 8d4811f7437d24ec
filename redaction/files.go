package redaction

import (
	"errors"
	"fmt"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fown"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/regfile"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
)

// rebuildFiles allows the root directory, the policy's mapped files and the socket that the
// process is parked on.
func rebuildFiles(d *dump, policy Policy) (files []proto.Message, channelInode uint32, err error) {
	zero := new(uint32)
	nobody := &fown.FownEntry{Uid: zero, Euid: zero, Signum: zero, PidType: zero, Pid: zero}
	for _, file := range d.files {
		switch {
		case file.GetType() == fdinfo.FdTypes_REG && file.Reg != nil:
			path, allowed := policy.Files[file.Reg.GetName()]
			if id := file.GetId(); id == d.fs.GetRootId() || id == d.fs.GetCwdId() {
				path, allowed = "/", true
			}
			if !allowed {
				return nil, 0, fmt.Errorf("the process maps a file that the server did not start with: %q", file.Reg.GetName())
			}
			files = append(files, &fdinfo.FileEntry{Type: file.Type, Id: file.Id, Reg: &regfile.RegFileEntry{
				Id: file.Id, Name: &path, Flags: new(uint32(unix.O_RDONLY)), Pos: new(uint64), Fown: nobody,
			}})

		case file.GetType() == fdinfo.FdTypes_UNIXSK && file.Usk != nil:
			// The socket's peer has an entry too. Its name would show the controller's path.
			file.Usk.Name, file.Usk.NameDir, file.Usk.FilePerms = []byte{}, nil, nil
			if file.GetId() == d.descriptor.GetId() {
				channelInode = file.Usk.GetIno()
			}
			files = append(files, &fdinfo.FileEntry{Type: file.Type, Id: file.Id, Usk: file.Usk})

		default:
			return nil, 0, fmt.Errorf("the process holds a descriptor of type %s", file.GetType())
		}
	}
	if channelInode == 0 {
		return nil, 0, errors.New("the process is not parked on a Unix socket")
	}
	return files, channelInode, nil
}
