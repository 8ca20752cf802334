package redis

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// This file has the part of RESP3 that a trackingConn uses. go-redis does not export its parser.

// response is a reply or a push message.
type response struct {
	transport.Reply
	err    error // a transport.ServerError, for an error reply
	isPush bool
}

// maxStringSize is a server's default limit on the size of a key.
const maxStringSize = 512 << 20

func encodeCommands(commands []transport.Command) (encoded []byte) {
	for _, c := range commands {
		words := []string{c.Name}
		if c.Script != "" {
			words = append(words, c.Script, strconv.Itoa(len(c.Keys)))
		}
		words = slices.Concat(words, c.Keys, c.Args)
		encoded = fmt.Appendf(encoded, "*%d\r\n", len(words))
		for _, word := range words {
			encoded = fmt.Appendf(encoded, "$%d\r\n%s\r\n", len(word), word)
		}
	}
	return encoded
}

// readResponse reads one response. It flattens a map to its RESP2 form.
func readResponse(reader *bufio.Reader) (r response, _ error) {
	line, err := reader.ReadString('\n')
	if err != nil {
		return r, err
	}
	typeByte, text := line[0], strings.TrimSuffix(line[1:], "\r\n")
	number, numberErr := strconv.ParseInt(text, 10, 64)
	switch {
	case typeByte == '+':
		r.Text = text
	case typeByte == '-':
		r.err = transport.ServerError(text)
	case typeByte == '_':
		r.Null = true
	case typeByte == ':' && numberErr == nil:
		r.Int = number
	case numberErr != nil || number < 0 || number > maxStringSize:
		return r, fmt.Errorf("the RESP3 response of type %q has an invalid length", typeByte)
	case typeByte == '$' || typeByte == '=':
		data := make([]byte, number+2)
		_, err = io.ReadFull(reader, data)
		r.Text = string(data[:number])
	case typeByte == '%':
		r.Items, err = readItems(reader, 2*number)
	case typeByte == '*' || typeByte == '>':
		r.isPush = typeByte == '>'
		r.Items, err = readItems(reader, number)
	default:
		err = fmt.Errorf("the RESP3 response has the unexpected type %q", typeByte)
	}
	return r, err
}

func readItems(reader *bufio.Reader, count int64) (items []transport.Reply, _ error) {
	for range count {
		item, err := readResponse(reader)
		if err != nil {
			return nil, err
		}
		items = append(items, item.Reply)
	}
	return items, nil
}
