// Package dsn parses the one URL form that every engine accepts.
//
// No error repeats any part of a URL that could be a password.
package dsn

import (
	"crypto/tls"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/bollard-go/bollard/internal/errs"
)

// Engine is the engine that a URL's scheme picks.
type Engine uint8

// The engines.
const (
	Memory Engine = iota + 1
	Redis
	Valkey
)

// Config is a parsed URL.
type Config struct {
	Engine  Engine
	Network string   // "tcp" or "unix"
	Addrs   []string // the server, or the seeds of a Cluster, or the sentinels
	TLS     *tls.Config

	User, Password string
	DB             int

	Cluster                        bool
	Sentinel                       string // the name of the primary
	SentinelUser, SentinelPassword string

	Prefix        string
	Timeout       time.Duration
	AllowEviction bool
	PoolSize      int
	IdleTimeout   time.Duration
	MaxBytes      int64
}

var schemes = map[string]struct {
	engine  Engine
	network string
	tls     bool
}{
	"memory":      {engine: Memory},
	"redis":       {Redis, "tcp", false},
	"rediss":      {Redis, "tcp", true},
	"valkey":      {Valkey, "tcp", false},
	"valkeys":     {Valkey, "tcp", true},
	"unix":        {Redis, "unix", false},
	"redis+unix":  {Redis, "unix", false},
	"valkey+unix": {Valkey, "unix", false},
}

const (
	maxLength  = 16 << 10
	schemeHint = "start it with redis://, rediss://, valkey://, valkeys://, redis+unix://, valkey+unix:// or memory://"
	escapeHint = "percent-encode any % ? or @ in the password or in an option (%25 %3F %40)"
)

var (
	schemePattern = regexp.MustCompile(`^[a-z][a-z+-]{0,19}$`)
	hostPattern   = regexp.MustCompile(`^[\pL\pN_.-]+$`)
	// optionsPattern finds the start of a query.
	optionsPattern = regexp.MustCompile(`\?[A-Za-z_]+=`)
)

// Parse reads a URL. It reads the certificate files that the URL names, and does
// no other I/O.
func Parse(raw string) (Config, error) {
	raw = strings.TrimSpace(raw)
	if len(raw) > 1 && raw[0] == raw[len(raw)-1] && (raw[0] == '"' || raw[0] == '\'') {
		raw = strings.TrimSpace(raw[1 : len(raw)-1]) // env files keep their quotes
	}
	if raw == "" {
		return Config{}, errs.Invalidf("the URL is empty; specify a server, as in redis://localhost:6379, or memory:// for none")
	}
	if len(raw) > maxLength {
		return Config{}, errs.Invalidf("the URL has %d bytes; the maximum is %d", len(raw), maxLength)
	}
	name, remaining, found := strings.Cut(raw, "://")
	if name = strings.ToLower(name); !found || !schemePattern.MatchString(name) {
		return Config{}, errs.Invalidf("the URL has no scheme; %s", schemeHint)
	}
	scheme, known := schemes[name]
	if !known {
		return Config{}, errs.Invalidf("unknown scheme %q; %s", name, schemeHint)
	}

	c := Config{Engine: scheme.engine, Network: scheme.network}
	remaining, err := c.cutUser(remaining)
	if err != nil {
		return Config{}, err
	}
	remaining, skipVerify := strings.CutSuffix(remaining, "#insecure") // as some providers print it
	location, query, _ := strings.Cut(remaining, "?")
	if skipVerify {
		query += "&skip_verify=true"
	}
	if scheme.tls {
		c.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if err := c.parseLocation(location); err != nil {
		return Config{}, err
	}
	if err := c.parseOptions(query); err != nil {
		return Config{}, err
	}
	if err := c.validateAndNormalize(); err != nil {
		return Config{}, err
	}
	return c, nil
}

// cutUser parses the credentials and returns the remainder of s. They end at the last @, so that a
// password may contain an unescaped /, # or @. Credentials with no colon are a password.
func (c *Config) cutUser(s string) (remaining string, err error) {
	at := strings.LastIndexByte(s, '@')
	if c.Network == "unix" { // a path may hold an @ too
		if at = strings.Index(s, "@/"); strings.HasPrefix(s, "/") {
			at = -1
		}
	}
	if at < 0 {
		return s, nil
	}
	if optionsPattern.MatchString(s[:at]) {
		return "", errs.Invalidf("cannot distinguish the password from the options; %s", escapeHint)
	}
	user, password, found := strings.Cut(s[:at], ":")
	if !found {
		user, password = "", user
	}
	var userErr, passwordErr error
	c.User, userErr = url.PathUnescape(user)
	c.Password, passwordErr = url.PathUnescape(password)
	if userErr != nil || passwordErr != nil {
		return "", errs.Invalidf("the user or the password has an invalid %% escape; %s", escapeHint)
	}
	return s[at+1:], nil
}

func (c *Config) parseLocation(location string) error {
	switch {
	case c.Engine == Memory:
		if strings.Trim(location, "/") != "" || c.User+c.Password != "" {
			return errs.Invalidf("memory:// takes no host, path or password")
		}
	case c.Network == "unix":
		path, err := url.PathUnescape(location)
		if err != nil || !strings.HasPrefix(path, "/") {
			return errs.Invalidf("a Unix socket needs an absolute path, as in redis+unix:///run/redis.sock")
		}
		c.Addrs = []string{path}
	default:
		hosts, db, _ := strings.Cut(location, "/")
		c.Addrs = strings.Split(hosts, ",")
		// Validate the host before the options, whose errors quote the option's name: in a URL
		// with no host, that name could be the end of a password.
		if _, err := normalizeAddr(strings.TrimSpace(c.Addrs[0]), "1"); err != nil {
			return err
		}
		if db = strings.TrimSuffix(db, "/"); db != "" {
			return c.setDB(db)
		}
	}
	return nil
}

func (c *Config) setDB(s string) error {
	db, err := strconv.ParseUint(s, 10, 31)
	if err != nil {
		return errs.Invalidf("the database must be a number, as in redis://host:6379/0")
	}
	c.DB = int(db)
	return nil
}

// validateAndNormalize rejects conflicting settings, and adds the default port to each address.
func (c *Config) validateAndNormalize() error {
	isMultiNode := c.Cluster || c.Sentinel != ""
	switch {
	case c.Cluster && c.Sentinel != "":
		return errs.Invalidf("set cluster=true or sentinel=NAME, not both")
	case c.Cluster && c.DB != 0:
		return errs.Invalidf("Bollard supports only database 0 with cluster=true; use prefix= to separate applications")
	case c.Network == "unix" && isMultiNode:
		return errs.Invalidf("a Unix socket cannot reach a Cluster or sentinels")
	case len(c.Addrs) > 1 && !isMultiNode:
		return errs.Invalidf("several addresses need cluster=true or sentinel=NAME")
	case c.Sentinel == "" && c.SentinelUser+c.SentinelPassword != "":
		return errs.Invalidf("sentinel_user and sentinel_password need sentinel=NAME")
	case c.Network != "tcp":
		return nil
	}
	port := "6379"
	if c.Sentinel != "" {
		port = "26379"
	}
	for i, addr := range c.Addrs {
		var err error
		if c.Addrs[i], err = normalizeAddr(strings.TrimSpace(addr), port); err != nil {
			return err
		}
	}
	return nil
}

func normalizeAddr(addr, defaultPort string) (string, error) {
	if !strings.Contains(addr, ":") || strings.HasSuffix(addr, "]") {
		addr += ":" + defaultPort
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil || !hostPattern.MatchString(host) && net.ParseIP(host) == nil {
		return "", errs.Invalidf("the host is missing or malformed; write it as in redis://host:6379 or redis://[::1]:6379")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", errs.Invalidf("the port must be a number from 1 to 65535")
	}
	return net.JoinHostPort(host, port), nil
}
