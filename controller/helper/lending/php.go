package lending

// This file has Debian's PHP run a script inside the decoy, as a CGI program. decoy-images/init/runner.c
// has the other side.

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/trap"
	"kipper/controller/common/wire"
	"kipper/decoy-images/honey"
)

// The runner takes somewhat more of each, and a socket's buffer has room for this.
const maxHeaderVariables, maxEnvironmentBytes = 200, 160 << 10

func environment(script string, loan calls.Loan, request request, root string) []byte {
	_, query, _ := strings.Cut(request.target, "?")
	local := wire.Address(loan.Local)
	variables := []string{
		honey.PHPVariable + "=" + script, "SCRIPT_FILENAME=" + honey.PHPFront, "DOCUMENT_ROOT=" + root,
		"PATH=/usr/local/bin:/usr/bin:/bin", "GATEWAY_INTERFACE=CGI/1.1", "REDIRECT_STATUS=200", "SERVER_PROTOCOL=HTTP/1.1",
		"SERVER_SOFTWARE=" + loan.Server, "SERVER_NAME=" + request.site(), "SERVER_ADDR=" + local.Addr().Unmap().String(),
		fmt.Sprint("SERVER_PORT=", local.Port()), "REMOTE_ADDR=" + loan.Source.String(),
		"REQUEST_METHOD=" + request.method, "REQUEST_URI=" + request.target, "QUERY_STRING=" + query,
		"SCRIPT_NAME=" + trap.NewRequest(request.method, request.target).Path, fmt.Sprint("CONTENT_LENGTH=", len(request.body)),
	}
	if loan.TLS {
		variables = append(variables, "HTTPS=on")
	}
	for _, header := range request.headers[:min(len(request.headers), maxHeaderVariables)] {
		name := "HTTP_" + strings.ToUpper(strings.ReplaceAll(header[0], "-", "_"))
		variables = append(variables, strings.Replace(name, "HTTP_CONTENT_TYPE", "CONTENT_TYPE", 1)+"="+header[1])
	}
	var text []byte
	for _, variable := range variables {
		if variable, _, _ = strings.Cut(variable, "\x00"); len(text)+len(variable) < maxEnvironmentBytes {
			text = append(append(text, variable...), 0)
		}
	}
	return text
}

// runPHP gives the script's input a socket of its own, so that a program which it leaves running does not hold up the answer.
func (l *lender) runPHP(ctx context.Context, script string, loan calls.Loan, request request, root string) ([]byte, error) {
	if l.runner == nil {
		return nil, errors.New("the decoy runs no PHP")
	}
	input, theirInput, err := linux.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	output, theirOutput, err := linux.SocketPair(unix.SOCK_STREAM)
	if err == nil {
		defer output.Close()
		err = linux.Post(l.runner, environment(script, loan, request, root), theirInput, theirOutput)
	}
	if linux.CloseAll(theirInput, theirOutput); err != nil {
		return nil, fmt.Errorf("the decoy starts no more processes: %w", err)
	}
	defer context.AfterFunc(ctx, func() { output.Close() })()
	go func() {
		// A script need not read its input.
		_, _ = input.Write(request.body)
		_ = input.CloseWrite()
	}()

	said := bufio.NewReader(io.LimitReader(output, maxAnswerBytes))
	header, err := textproto.NewReader(said).ReadMIMEHeader()
	if err != nil {
		return nil, fmt.Errorf("PHP gave no answer: %w", err)
	}
	body, err := io.ReadAll(said)
	code, _, _ := strings.Cut(header.Get("Status"), " ")
	status, _ := strconv.Atoi(code)
	return response(request, cmp.Or(status, http.StatusOK), header.Get("Content-Type"), body), err
}
