package dsn

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
)

func newTCPConfig(e Engine, addrs ...string) Config {
	return Config{Engine: e, Network: "tcp", Addrs: addrs}
}

func modifyConfig(c Config, change func(*Config)) Config {
	change(&c)
	return c
}

var (
	baseConfig = newTCPConfig(Redis, "host:6379")
	validURLs  = map[string]Config{
		"redis://host:6379":         baseConfig,
		" \tredis://host:6379/\r\n": baseConfig,
		`"redis://host"`:            baseConfig,
		"REDIS://host/0?":           baseConfig,
		"valkey://[::1]":            newTCPConfig(Valkey, "[::1]:6379"),
		"redis://my_host.local:1/3": modifyConfig(newTCPConfig(Redis, "my_host.local:1"), func(c *Config) { c.DB = 3 }),

		"redis://:secret@host":         modifyConfig(baseConfig, func(c *Config) { c.Password = "secret" }),
		"redis://secret@host":          modifyConfig(baseConfig, func(c *Config) { c.Password = "secret" }),
		"redis://ann:s%40c+r%3At@host": modifyConfig(baseConfig, func(c *Config) { c.User, c.Password = "ann", "s@c+r:t" }),
		"redis://:s/e#c@r?t:=@host":    modifyConfig(baseConfig, func(c *Config) { c.Password = "s/e#c@r?t:=" }),

		"redis://host?Prefix=app&TIMEOUT=250MS&allow_eviction=True": modifyConfig(baseConfig, func(c *Config) {
			c.Prefix, c.Timeout, c.AllowEviction = "app", 250*time.Millisecond, true
		}),
		"redis://a,b:2?cluster=true&addr=c&addr=d:4": modifyConfig(newTCPConfig(Redis, "a:6379", "b:2", "c:6379", "d:4"),
			func(c *Config) { c.Cluster = true }),
		"valkey://:data@a/1?sentinel=main&addr=b&sentinel_password=x+y": modifyConfig(newTCPConfig(Valkey, "a:26379", "b:26379"),
			func(c *Config) { c.Sentinel, c.Password, c.SentinelPassword, c.DB = "main", "data", "x+y", 1 }),

		"unix:///run/a@b.sock?db=2":         {Engine: Redis, Network: "unix", Addrs: []string{"/run/a@b.sock"}, DB: 2},
		"valkey+unix://:secret@/run/v.sock": {Engine: Valkey, Network: "unix", Addrs: []string{"/run/v.sock"}, Password: "secret"},
		"Memory://":                         {Engine: Memory},
		"memory://?max_bytes=9&prefix=app":  {Engine: Memory, MaxBytes: 9, Prefix: "app"},
	}

	// Each URL maps to a word of its message.
	invalidURLs = map[string]string{
		"":                                      "empty",
		" \n":                                   "empty",
		"host:6379":                             "no scheme",
		"ann:secret@host":                       "no scheme",
		"ann:secret://x":                        "no scheme",
		"redis:/:secret@host":                   "no scheme",
		"http://:secret@host":                   `unknown scheme "http"`,
		"redis://":                              "host",
		"redis://:secret@:6379":                 "host",
		"redis://:secret@ho st":                 "host",
		"redis://ann:secret":                    "port",
		"redis://ann:x?secret":                  "port",
		"redis://:secret@host:99999":            "port",
		"redis://:secret%zz@host":               "escape",
		"redis://:secret@host/cache":            "database",
		"redis://host/1?db=2":                   "different databases",
		"redis://:secret@host?max_idle=3":       `unknown option "max_idle"`,
		"redis://:secret@host?pool_size=0":      "pool_size must be an integer from 1 to 1000",
		"redis://:secret@host?skip_verify=true": "needs TLS",
		"rediss://:secret@host?rejectUnauthorized=false":  "use skip_verify=true",
		"redis://host?password=secret":                    `unknown option "password"`,
		"redis://host?prefix=a&PREFIX=b":                  "twice",
		"redis://host?prefix=":                            "no value",
		"redis://host?prefix={a}":                         "brace",
		"redis://host?prefix=a;secret=1":                  "malformed",
		"redis://host?timeout=3":                          "unit",
		"redis://host?timeout=-1s":                        "positive",
		"redis://host?cluster=secret":                     "true or false",
		"redis://host/1?cluster=true":                     "database 0",
		"redis://host?cluster=true&sentinel=m":            "not both",
		"redis://a?addr=b":                                "cluster=true",
		"redis://a?sentinel_password=secret":              "sentinel=NAME",
		"redis://a?sentinel_password=secret@b":            "percent-encode",
		"redis://host?ca=ca.pem":                          "rediss://",
		"rediss://host?ca=no-such-file":                   "no-such-file",
		"rediss://host?ca=dsn.go":                         "no PEM",
		"rediss://host?cert=a.pem":                        "together",
		"rediss://host?cert=dsn.go&key=secret":            "option key",
		"redis://a?sentinel=m&sentinel_password=x&secret": "%26",
		"unix://run/redis.sock":                           "absolute",
		"unix:///run/redis.sock?cluster=true":             "socket",
		"memory://host":                                   "no host",
		"memory://?cluster=true":                          "unknown option",
		"memory://?max_bytes=-1":                          "bytes",
		"redis://" + strings.Repeat("h", 1<<15):           "the maximum",
	}
)

func TestParse_AcceptsCommonForms(t *testing.T) {
	for url, expected := range validURLs {
		if actual, err := Parse(url); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%q:\n actual %+v, %v\nexpected %+v", url, actual, err, expected)
		}
	}
}

func TestParse_ErrorNamesCauseAndOmitsPassword(t *testing.T) {
	for url, cause := range invalidURLs {
		_, err := Parse(url)
		if !errors.Is(err, bollard.ErrInvalid) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.60q: actual %v, expected ErrInvalid that says %q", url, err, cause)
		}
	}
}

func FuzzParse(f *testing.F) {
	for url := range validURLs {
		f.Add(url)
	}
	for url := range invalidURLs {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "rediss:") || strings.Contains(strings.ToLower(text), "valkeys:") {
			t.Skip("it could name any file")
		}
		c, err := Parse(text)
		if err != nil && !errors.Is(err, bollard.ErrInvalid) || err == nil && (c.Engine == Memory) != (len(c.Addrs) == 0) {
			t.Fatalf("actual %+v, %v", c, err)
		}
		const secret = "hunter2"
		if _, err := Parse("redis://ann:" + text + secret + text + "@host?bad=1"); err == nil || !strings.Contains(text, secret) && strings.Contains(err.Error(), secret) {
			t.Fatalf("actual %v", err)
		}
	})
}
