package lending

// This file answers in place of the server: for traps, and for written files that no server there would run.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/listing"
	"kipper/controller/common/trap"
	"kipper/controller/common/trap/bait"
)

// A written file may have path info after it.
var phpFile = regexp.MustCompile(`(?i)^(.*?\.(?:php\d?|phtml))(?:/|$)`)

// lastBook saves reading the same one for each request.
var lastBook struct {
	sync.Mutex
	*bait.Book
	file os.FileInfo
}

func bookIn(file *os.File) (*bait.Book, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	lastBook.Lock()
	defer lastBook.Unlock()
	if !os.SameFile(info, lastBook.file) {
		book, err := listing.Read[bait.Book](file)
		if err != nil {
			return nil, err
		}
		lastBook.Book, lastBook.file = &book, info
	}
	return lastBook.Book, nil
}

func (l *lender) standsIn(loan calls.Loan) bool {
	return loan.Trap != "" || l.spawner == nil || (l.runner != nil && phpFile.Match(loan.File))
}

// standIn returns an answer as a server would send it.
func (l *lender) standIn(ctx context.Context, loan calls.Loan, request request, bookFile *os.File) ([]byte, error) {
	book, err := bookIn(bookFile)
	if err != nil {
		return nil, err
	}
	root := cmp.Or(book.Roots[bait.Site{Server: loan.Server, Name: request.site()}], book.Roots[bait.Site{Server: loan.Server}], "/var/www/html")
	if loan.Trap == "" {
		return l.runPHP(ctx, scriptForFile(loan.File), loan, request, root)
	}
	if loan.Place < 0 || loan.Place >= len(book.Answers[loan.Trap]) {
		return nil, errors.New("the trap has just been changed")
	}
	filler := bait.Filler{Book: book, Source: loan.Source, Given: func(token string) {
		if _, wasGiven := l.given.LoadOrStore(token, true); !wasGiven {
			l.tap.Note(evidence.KindGiven, token)
		}
	}}
	switch wanted := book.Answers[loan.Trap][loan.Place]; {
	case wanted.PHP != "":
		script, err := filler.Fill(wanted.PHP)
		if err != nil {
			return nil, err
		}
		return l.runPHP(ctx, strings.TrimPrefix(strings.TrimSpace(script), "<?php"), loan, request, root)
	case len(wanted.Repository) > 0:
		_, name, _ := strings.Cut(trap.NewRequest(request.method, request.target).Path, ".git/")
		content, err := filler.GitFile(wanted.Repository, name)
		return response(request, http.StatusOK, "application/octet-stream", content), err
	default:
		text, err := filler.Fill(wanted.Text)
		return response(request, cmp.Or(wanted.Status, http.StatusOK), cmp.Or(wanted.Type, "text/plain"), []byte(text)), err
	}
}

func scriptForFile(file []byte) string {
	script := `header('Content-Type: text/plain'); readfile(hex2bin('%x'));`
	if parts := phpFile.FindSubmatch(file); parts != nil {
		script, file = `$_SERVER['SCRIPT_FILENAME'] = hex2bin('%x'); chdir(dirname($_SERVER['SCRIPT_FILENAME'])); require $_SERVER['SCRIPT_FILENAME'];`, parts[1]
	}
	return fmt.Sprintf(script, file)
}

func response(to request, status int, contentType string, body []byte) []byte {
	said := bytes.NewBufferString(fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n",
		status, http.StatusText(status), contentType, len(body)))
	if to.method != http.MethodHead {
		said.Write(body)
	}
	return said.Bytes()
}
