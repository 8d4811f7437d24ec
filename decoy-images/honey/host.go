package honey

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// Account is a user of the decoy.
type Account struct {
	Name     string
	UID, GID int
}

// File is a file to plant, or a folder if Mode says so.
type File struct {
	Path     string
	Mode     fs.FileMode
	Owner    Account
	Modified time.Time
	Content  string
	// Append adds Content to the file of the base image.
	Append bool
}

// Host is what the false data must agree with.
type Host struct {
	Seed Seed
	Name string
	// Server is the web server's account, and ServerName its package's name, such as "apache2".
	Server     Account
	ServerName string
	// AppDir is where an application would keep its settings.
	AppDir string
	Now    time.Time
}

// story is the facts that several files mention.
type story struct {
	Host
	random
	app, databaseHost, databasePassword string
	users                               []Account
}

const (
	appNames     = "portal shop billing intranet crm catalog booking orders support members"
	accountNames = "deploy ops release webadmin devops builder ci sysadm backupsvc staging maint appuser"
	day          = 24 * time.Hour
)

// Setting is one line of an application's .env file.
type Setting struct{ Name, Value string }

// Planted returns the credentials in every decoy's files. The database's comes first.
func Planted(seed Seed) (settings []Setting) {
	for _, name := range []string{"DB_PASSWORD", "REDIS_PASSWORD", "MAIL_PASSWORD", "SESSION_SECRET"} {
		settings = append(settings, Setting{name, seed.stream(name).password()})
	}
	return settings
}

func (h Host) story() story {
	s := story{Host: h, random: h.Seed.stream("story")}
	s.app = s.pick(appNames)
	s.databaseHost = fmt.Sprintf("10.%d.%d.%d", s.IntN(200), s.IntN(250), 10+s.IntN(200))
	s.databasePassword = Planted(h.Seed)[0].Value
	names := strings.Fields(accountNames)
	for i, index := range s.Perm(len(names))[:2+s.IntN(3)] {
		if 1000+i != h.Server.UID {
			s.users = append(s.users, Account{names[index], 1000 + i, 1000 + i})
		}
	}
	return s
}

// Files returns the accounts, homes, settings, dumps and logs of a lived-in server.
func (h Host) Files() []File {
	s := h.story()
	files := slices.Concat(s.system(), s.application(), s.logs())
	for _, user := range s.users {
		files = append(files, s.home(user)...)
	}
	return files
}

// daysAgo is a moment in working hours, between the two ages.
func (s story) daysAgo(least, most int) time.Time {
	date := s.Now.Add(-time.Duration(least+s.IntN(most-least)) * day).Truncate(day)
	return date.Add(8*time.Hour + time.Duration(s.IntN(10*3600))*time.Second)
}

func (s story) system() []File {
	installed := s.daysAgo(300, 900)
	var passwd, group, shadow string
	accounts := s.users
	// The base image has Debian's static accounts, such as www-data.
	if s.Server.UID >= 100 && s.Server.UID != 65534 {
		accounts = append(slices.Clone(accounts), s.Server)
	}
	for _, user := range accounts {
		const crypt = "./" + digits + upper + lower
		passwd += fmt.Sprintf("%s:x:%d:%d:,,,:/home/%[1]s:/bin/bash\n", user.Name, user.UID, user.GID)
		group += fmt.Sprintf("%s:x:%d:\n", user.Name, user.GID)
		shadow += fmt.Sprintf("%s:$y$j9T$%s$%s:%d:0:99999:7:::\n",
			user.Name, s.text(crypt, 22), s.text(crypt, 43), installed.Unix()/86400)
	}
	files := []File{
		{Path: "/etc/passwd", Content: passwd, Append: true},
		{Path: "/etc/group", Content: group, Append: true},
		{Path: "/etc/shadow", Content: shadow, Append: true},
		{Path: "/etc/hostname", Content: s.Name + "\n"},
		{Path: "/etc/machine-id", Content: s.text(digits+"abcdef", 32) + "\n"},
		{Path: "/etc/resolv.conf", Content: "nameserver 127.0.0.53\noptions edns0 trust-ad\n"},
		{Path: "/etc/hosts", Content: fmt.Sprintf("127.0.0.1\tlocalhost\n127.0.1.1\t%s\n%s\t%s-db\n"+
			"::1\tlocalhost ip6-localhost ip6-loopback\n", s.Name, s.databaseHost, s.app)},
	}
	for i := range files {
		files[i].Mode, files[i].Modified = 0o644, installed
	}
	return files
}

func (s story) dotenv() string {
	settings := fmt.Sprintf("APP_NAME=%s\nAPP_ENV=production\n\nDB_HOST=%s\nDB_PORT=3306\nDB_DATABASE=%[1]s\nDB_USERNAME=%[1]s\n",
		s.app, s.databaseHost)
	for _, setting := range Planted(s.Seed) {
		settings += setting.Name + "=" + setting.Value + "\n"
	}
	return settings
}

func (s story) application() []File {
	dumped := s.daysAgo(2, 20)
	dump := fmt.Sprintf("-- MariaDB dump\n-- Host: %s    Database: %s\n\n"+
		"CREATE TABLE `users` (`id` int NOT NULL, `login` varchar(64), `password` varchar(60), `created_at` datetime);\n",
		s.databaseHost, s.app)
	for id := range 30 + s.IntN(200) {
		dump += fmt.Sprintf("INSERT INTO `users` VALUES (%d,'%s%s%d','$2y$10$%s','%s');\n",
			id+1, s.text(lower, 1), s.pick(appNames+" "+accountNames), s.IntN(100),
			s.text("./"+lower+upper+digits, 53), s.daysAgo(30, 900).Format(time.DateTime))
	}
	return []File{
		{Path: filepath.Join(s.AppDir, ".env"), Mode: 0o640, Owner: s.Server, Modified: s.daysAgo(20, 200), Content: s.dotenv()},
		{
			Path: fmt.Sprintf("/var/backups/%s-%s.sql", s.app, dumped.Format(time.DateOnly)),
			Mode: 0o644, Modified: dumped, Content: dump,
		},
		{Path: phpLoader, Mode: 0o644, Modified: dumped, Content: phpPages},
		{Path: PHPFront, Mode: 0o644, Modified: dumped, Content: phpFront},
	}
}

func (s story) home(user Account) []File {
	commands := []string{
		"ls -la", "df -h", "free -m", "git pull", "git status", "sudo apt update", "sudo apt upgrade", "top", "exit",
		"cd " + s.AppDir, "nano .env", "sudo systemctl reload " + s.ServerName,
		"sudo tail -f /var/log/" + s.ServerName + "/error.log", "ssh " + s.databaseHost,
		fmt.Sprintf("mysql -h %s -u %s -p%s", s.databaseHost, s.app, s.databasePassword),
	}
	var history string
	for range 20 + s.IntN(120) {
		history += oneOf(s.random, commands) + "\n"
	}
	// This key opens nothing. Marshalling it cannot fail.
	key, _ := ssh.MarshalPrivateKey(ed25519.NewKeyFromSeed(s.bytes(ed25519.SeedSize)), user.Name+"@"+s.Name)

	home, created := "/home/"+user.Name, s.daysAgo(100, 300)
	return []File{
		{Path: home + "/.ssh/id_ed25519", Mode: oneOf(s.random, []fs.FileMode{0o600, 0o644}), Owner: user, Modified: created, Content: string(pem.EncodeToMemory(key))},
		{Path: home + "/.bash_history", Mode: 0o644, Owner: user, Modified: s.daysAgo(1, 30), Content: history},
		{Path: home + "/.ssh", Mode: fs.ModeDir | 0o755, Owner: user, Modified: created},
		{Path: home, Mode: fs.ModeDir | 0o755, Owner: user, Modified: created},
	}
}

func (s story) logs() []File {
	var log string
	moment := s.Now.Add(-day)
	for moment.Before(s.Now.Add(-10 * time.Minute)) {
		moment = moment.Add(time.Duration(1+s.IntN(600)) * time.Second)
		log += fmt.Sprintf("10.%d.%d.%d - - [%s] \"GET %s HTTP/1.1\" 200 %d \"-\" \"Mozilla/5.0\"\n",
			s.IntN(4), s.IntN(256), 1+s.IntN(254), moment.Format("02/Jan/2006:15:04:05 -0700"),
			s.pick("/ / /index.html /login /favicon.ico /robots.txt /"+s.app+"/"), 300+s.IntN(9000))
	}
	return []File{{Path: "/var/log/" + s.ServerName + "/access.log", Mode: 0o644, Modified: moment, Content: log}}
}
