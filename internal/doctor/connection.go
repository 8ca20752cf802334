package doctor

import (
	"errors"
	"slices"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/internal/dsn"
)

// connectionFixes maps substrings of a connection error to a fix. The first match is used.
var connectionFixes = []struct {
	substrings []string
	fix        string
}{
	{[]string{"NOAUTH", "WRONGPASS", "AUTH"}, "give the right user and password, as in redis://USER:PASSWORD@host:6379, or none if the server has none; " +
		"sentinels use separate credentials, from sentinel_user and sentinel_password"},
	{[]string{"'role'"}, "ACL SETUSER <user> +role"},
	{[]string{"No such master"}, "give sentinel= one of the names that SENTINEL MASTERS lists"},
	{[]string{"unknown command 'sentinel'", "unknown command 'SENTINEL'"}, "the host is not a sentinel: remove sentinel=NAME, or name a sentinel"},
	{[]string{"unknown command 'cluster'"}, "the host is not a Cluster node: remove cluster=true"},
	{[]string{"x509", "certificate"}, "use the host name on the certificate, and add ca=FILE for a private authority, or cert=FILE&key=FILE for a client certificate"},
	// A server's TLS alert can be lost in the reset that follows it.
	{[]string{"connection reset", "broken pipe", "EOF"}, "the server closed the connection: if it uses TLS, use rediss:// or valkeys://, and cert=FILE&key=FILE if it requires a client certificate"},
	{[]string{"no such host"}, "check the host's name"},
	{[]string{"connection refused", "no such file"}, "start the server, or check the host and the port"},
	{[]string{"LOADING"}, "wait until the server has loaded its data"},
	{[]string{"DENIED"}, "the server is in protected mode: give it a password"},
	{[]string{"DB index"}, "use a database that the server has, such as /0"},
}

// addTLSFinding adds a warning if url disables certificate verification.
func (fs *findings) addTLSFinding(url string) {
	if config, err := dsn.Parse(url); err == nil && config.TLS != nil && config.TLS.InsecureSkipVerify {
		fs.add("tls", "", newFinding(StatusWarning, "the server's certificate is not verified, so another host can impersonate the server").
			withFix("replace skip_verify=true, or its equivalent in the URL, with ca=FILE"))
	}
}

// CheckConnection returns the finding for the error of a connection attempt, which may be nil.
func CheckConnection(err error) Finding {
	if err == nil {
		return newFinding(StatusOK, "the server answers")
	}
	f := newFinding(StatusProblem, "%s", display.FormatError(err))
	if errors.Is(err, bollard.ErrInvalid) {
		if strings.Contains(err.Error(), "the server lacks") {
			return f.withFix("use Redis 7.0 or later, or Valkey")
		}
		return f.withFix("change the URL as the message says")
	}
	for _, c := range connectionFixes {
		if slices.ContainsFunc(c.substrings, func(substring string) bool { return strings.Contains(err.Error(), substring) }) {
			return f.withFix("%s", c.fix)
		}
	}
	return f.withFix("check the address and any firewall, and that the scheme is rediss:// or valkeys:// only if the server uses TLS")
}
