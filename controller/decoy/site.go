package decoy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"kipper/controller/paths"
	"kipper/controller/rootfs"
	"kipper/controller/secrets"
	"kipper/controller/worker"
	"kipper/decoy-images/honey"
)

// Limits of the content that an admin names.
const (
	maxContentFiles = 200_000
	maxContentBytes = 4 << 30
	maxFileBytes    = 256 << 20
)

// A header alone is no key: libraries and manuals quote it.
var privateKey = regexp.MustCompile(`^PRIVATE KEY-----\s+(Proc-Type:|[A-Za-z0-9+/]{40})`)

// neverServed is what lies in document roots without being public: hidden files, the source of
// scripts, and backups. It is where applications keep their credentials.
var neverServed = regexp.MustCompile(`(?i)^\.|~$|\.(php\d?|phtml|inc|cgi|pl|py|rb|sh|ini|conf|env|sql|db|sqlite3?|log|bak|old|orig|swp)$`)

// Site is what one server's decoys hold beyond the base image.
type Site struct {
	Server *worker.Server
	Seed   honey.Seed
	// Content that holds one of the server's Secrets is refused.
	Secrets *secrets.Finder
}

// tree is a folder of the host's, opened before the builder loses sight of it.
type tree struct {
	root   *os.Root
	target string
	// public content must hold no private key. An overlay's keys are honey data.
	public bool
}

type siteBuilder struct {
	credentials  []secrets.Credential
	files, bytes int64
}

// Build makes the site's layer at dir.
func (s Site) Build(dir, base string) error {
	if _, err := versionOfBase(base); err != nil {
		return err
	}
	credentials, err := s.Secrets.Scan(nil)
	if err != nil {
		return err
	}
	init, err := os.Open(paths.DecoyInit())
	if err != nil {
		return err
	}
	defer init.Close()
	planted, err := s.honeyFiles()
	if err != nil {
		return err
	}
	var trees []tree
	for i, source := range append(s.Server.Public[:len(s.Server.Public):len(s.Server.Public)], s.Server.Overlay) {
		if source == "" {
			continue
		}
		root, err := os.OpenRoot(source)
		if err != nil {
			return fmt.Errorf("the content for %s's decoys: %w", s.Server.Name, err)
		}
		defer root.Close()
		if i < len(s.Server.Public) {
			trees = append(trees, tree{root, source, true})
		} else {
			trees = append(trees, tree{root, "/", false})
		}
	}

	builder := &siteBuilder{credentials: credentials}
	return rootfs.BuildLayer(dir, []string{base}, func() error {
		for _, file := range planted {
			if err := plant(file); err != nil {
				return err
			}
		}
		for _, tree := range trees {
			if err := builder.copyTree(tree); err != nil {
				return err
			}
		}
		return errors.Join(s.makeWritable(), rootfs.Copy(init, "/sbin/init", rootfs.Owner{}))
	})
}

func (s Site) honeyFiles() ([]honey.File, error) {
	name, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	host := honey.Host{
		Seed: s.Seed, Name: name, Now: time.Now(), AppDir: "/var/www",
		Server:     honey.Account{Name: s.Server.User, UID: s.Server.UID, GID: s.Server.GID},
		ServerName: filepath.Base(s.Server.Executable),
	}
	if len(s.Server.Public) > 0 {
		host.AppDir = filepath.Dir(filepath.Clean(s.Server.Public[0]))
	}
	files := host.Files()
	for _, page := range s.Server.CachedPages {
		body, err := ReadPage(page.Page)
		if err != nil {
			return nil, err
		}
		files = append(files, host.NginxCacheEntry(page.Directory, page.Levels, page.Key, body))
	}
	for _, path := range []string{"/etc/debian_version", "/usr/lib/os-release"} {
		release, err := os.ReadFile(path)
		if info, statErr := os.Stat(path); err == nil && statErr == nil {
			files = append(files, honey.File{Path: path, Mode: 0o644, Modified: info.ModTime(), Content: string(release)})
		}
	}
	return files, nil
}

// ReadPage reads a page of honey content that the configuration names.
func ReadPage(path string) ([]byte, error) {
	const maxPageBytes = 1 << 20
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxPageBytes) {
		return nil, fmt.Errorf("the page %s is not a plain file of at most 1 MiB", path)
	}
	return os.ReadFile(path)
}

func plant(file honey.File) error {
	owner := rootfs.Owner{UID: file.Owner.UID, GID: file.Owner.GID}
	switch {
	case file.Mode.IsDir():
		return errors.Join(os.Chown(file.Path, owner.UID, owner.GID), os.Chtimes(file.Path, file.Modified, file.Modified))
	case file.Append:
		existing, err := os.OpenFile(file.Path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = existing.WriteString(file.Content)
		return errors.Join(err, existing.Close(), os.Chtimes(file.Path, file.Modified, file.Modified))
	}
	return rootfs.Write(rootfs.File{
		Path: file.Path, Mode: file.Mode, Owner: owner, Modified: file.Modified, Content: strings.NewReader(file.Content),
	}, rootfs.Owner{})
}

func (b *siteBuilder) copyTree(tree tree) error {
	return fs.WalkDir(tree.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && tree.public && name != "." && neverServed.MatchString(entry.Name()) && entry.Name() != ".well-known" {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		if err == nil {
			err = b.copyEntry(tree, name, entry.Type())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(tree.root.Name(), name), err)
		}
		return nil
	})
}

func (b *siteBuilder) copyEntry(tree tree, name string, kind fs.FileMode) error {
	target := filepath.Join(tree.target, name)
	if b.files++; b.files > maxContentFiles {
		return errors.New("the content has over 200,000 files")
	}
	switch {
	case kind.IsDir():
		return rootfs.MkdirAll(target, rootfs.Owner{})
	case kind&fs.ModeSymlink != 0:
		// Copied as a link, it leads to the decoy's own file and never to the host's.
		link, err := tree.root.Readlink(name)
		os.Remove(target)
		return errors.Join(err, os.Symlink(link, target))
	case !kind.IsRegular():
		return nil
	}

	source, err := tree.root.Open(name)
	if err != nil {
		return err
	}
	defer source.Close()
	content, err := io.ReadAll(io.LimitReader(source, maxFileBytes+1))
	info, statErr := source.Stat()
	if err = errors.Join(err, statErr); err != nil {
		return err
	}
	if b.bytes += int64(len(content)); len(content) > maxFileBytes || b.bytes > maxContentBytes {
		return errors.New("the file is over 256 MiB, or the content over 4 GiB")
	}
	if secret := b.secretIn(content, tree.public); secret != "" {
		return fmt.Errorf("this file holds %s, and every byte of a decoy can be read\n"+
			"hint: name a folder that has only public content", secret)
	}
	// Root owns the copy, so the server's user needs to be able to read it.
	mode := info.Mode() | 0o044
	return rootfs.Write(rootfs.File{Path: target, Mode: mode, Modified: info.ModTime(), Content: bytes.NewReader(content)}, rootfs.Owner{})
}

func holdsPrivateKey(content []byte) bool {
	for {
		at := bytes.Index(content, []byte("PRIVATE KEY-----"))
		if at < 0 || privateKey.Match(content[at:]) {
			return at >= 0
		}
		content = content[at+1:]
	}
}

// secretIn says which secret the content holds, if any.
func (b *siteBuilder) secretIn(content []byte, public bool) string {
	if public && holdsPrivateKey(content) {
		return "a private key"
	}
	for _, credential := range b.credentials {
		// A shorter one is likely to be an ordinary word too.
		if len(credential.Real) >= 8 && bytes.Contains(content, []byte(credential.Real)) {
			return "the credential of " + credential.Place
		}
	}
	return ""
}

// makeWritable gives the server's user the folders that it writes in, with all that is in them.
func (s Site) makeWritable() error {
	dirs := append([]string{}, s.Server.Writable...)
	for _, page := range s.Server.CachedPages {
		dirs = append(dirs, page.Directory)
	}
	for _, backend := range s.Server.Backends {
		if filepath.IsAbs(backend.Address) && backend.Program != "" {
			dirs = append(dirs, filepath.Dir(backend.Address))
		}
	}
	for _, dir := range dirs {
		if err := rootfs.MkdirAll(dir, rootfs.Owner{}); err != nil {
			return err
		}
		if err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, s.Server.UID, s.Server.GID))
		}); err != nil {
			return err
		}
	}
	return nil
}
