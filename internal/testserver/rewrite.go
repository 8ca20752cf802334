package testserver

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// commandRewriter returns the command that the server receives in place of args.
type commandRewriter func(args []string) []string

// newErrorCommand returns a command whose reply is the error message. The server sends the reply,
// which keeps it in order with the other replies of a pipeline.
func newErrorCommand(message string) []string {
	return []string{"EVAL", "return redis.error_reply(ARGV[1])", "0", message}
}

// rewritingReader passes each RESP command of source through rewrite.
type rewritingReader struct {
	source  *bufio.Reader
	rewrite commandRewriter
	output  bytes.Buffer
}

func (r *rewritingReader) Read(p []byte) (int, error) {
	for r.output.Len() == 0 || r.output.Len() < len(p) && r.source.Buffered() > 0 {
		args, err := r.readCommand()
		if err != nil {
			return 0, err
		}
		args = r.rewrite(args)
		fmt.Fprintf(&r.output, "*%d\r\n", len(args))
		for _, arg := range args {
			fmt.Fprintf(&r.output, "$%d\r\n%s\r\n", len(arg), arg)
		}
	}
	return r.output.Read(p)
}

func (r *rewritingReader) readCommand() ([]string, error) {
	argCount, err := r.readLength()
	if err != nil {
		return nil, err
	}
	args := make([]string, argCount)
	for i := range args {
		length, err := r.readLength()
		if err != nil {
			return nil, err
		}
		data := make([]byte, length+len("\r\n"))
		if _, err := io.ReadFull(r.source, data); err != nil {
			return nil, err
		}
		args[i] = string(data[:length])
	}
	return args, nil
}

// readLength reads the header of an array or a bulk string.
func (r *rewritingReader) readLength() (int, error) {
	line, err := r.source.ReadString('\n')
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(line[1:]))
}
