package dsn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

var (
	// The memory engine accepts and ignores commonOptions, so that one query string works in every
	// environment.
	commonOptions  = []string{"prefix", "timeout", "allow_eviction", "pool_size", "idle_timeout"}
	memoryOptions  = slices.Concat(commonOptions, []string{"max_bytes"})
	networkOptions = slices.Concat(commonOptions, []string{
		"db", "cluster", "addr", "sentinel", "sentinel_user", "sentinel_password", "ca", "cert", "key",
		"skip_verify", "ssl_cert_reqs",
	})
)

func (c *Config) parseOptions(query string) error {
	// A + stays a +: these values are passwords and paths, not form fields.
	parsed, err := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B"))
	if err != nil {
		return errs.Invalidf("the options are malformed; join them with &, and %s", escapeHint)
	}
	accepted := networkOptions
	if c.Engine == Memory {
		accepted = memoryOptions
	}
	values := map[string]string{}
	for _, rawName := range slices.Sorted(maps.Keys(parsed)) {
		name := strings.ToLower(strings.TrimSpace(rawName))
		if !slices.Contains(accepted, name) {
			if strings.Contains(name, "verif") || strings.Contains(name, "insecure") || strings.Contains(name, "unauthorized") {
				return errs.Invalidf("unknown option; to accept any certificate, use skip_verify=true")
			}
			if strings.Contains(strings.ToLower(query), "sentinel_password=") {
				// name could be the part of the password that follows an unescaped &.
				return errs.Invalidf("unknown option; write any & in sentinel_password as %%26; the options are %s", strings.Join(accepted, ", "))
			}
			return errs.Invalidf("unknown option %.40q; the options are %s", name, strings.Join(accepted, ", "))
		}
		for _, value := range parsed[rawName] {
			if _, isDuplicate := values[name]; isDuplicate && name != "addr" {
				return errs.Invalidf("option %s is given twice", name)
			}
			if values[name] = value; strings.TrimSpace(value) == "" {
				return errs.Invalidf("option %s has no value", name)
			}
			if err := c.setOption(name, value); err != nil {
				return err
			}
		}
	}
	return c.loadCertificates(values["ca"], values["cert"], values["key"])
}

func (c *Config) setOption(name, verbatim string) (err error) {
	value := strings.TrimSpace(verbatim)
	switch name {
	case "prefix":
		c.Prefix = value
		_, err = bollard.NewKeys(value)
	case "timeout":
		c.Timeout, err = parseDuration(name, value)
	case "idle_timeout":
		c.IdleTimeout, err = parseDuration(name, value)
	case "pool_size":
		if c.PoolSize, err = strconv.Atoi(value); err != nil || c.PoolSize < 1 || c.PoolSize > maxPoolSize {
			return errs.Invalidf("option pool_size must be an integer from 1 to %d", maxPoolSize)
		}
	case "skip_verify", "ssl_cert_reqs":
		return c.setVerification(name, value)
	case "allow_eviction":
		c.AllowEviction, err = parseBool(name, value)
	case "max_bytes":
		if c.MaxBytes, err = strconv.ParseInt(value, 10, 64); err != nil || c.MaxBytes < 0 {
			return errs.Invalidf("option max_bytes must be a non-negative integer number of bytes")
		}
	case "db":
		inPath := c.DB
		if err = c.setDB(value); err == nil && inPath != 0 && inPath != c.DB {
			return errs.Invalidf("the path and option db name different databases")
		}
	case "cluster":
		c.Cluster, err = parseBool(name, value)
	case "addr":
		c.Addrs = append(c.Addrs, strings.Split(value, ",")...)
	case "sentinel":
		c.Sentinel = value
	case "sentinel_user":
		c.SentinelUser = verbatim
	case "sentinel_password":
		c.SentinelPassword = verbatim
	}
	return err
}

const maxPoolSize = 1000

// setVerification applies skip_verify, or ssl_cert_reqs, which is redis-py's spelling.
func (c *Config) setVerification(name, value string) (err error) {
	var skip bool
	if name == "skip_verify" {
		skip, err = parseBool(name, value)
	} else if mode := strings.TrimPrefix(strings.ToLower(value), "cert_"); mode == "none" {
		skip = true
	} else if mode != "required" {
		err = errs.Invalidf("option ssl_cert_reqs must be none or required")
	}
	if err != nil || !skip {
		return err
	}
	if c.TLS == nil {
		return errs.Invalidf("option %s needs TLS: use rediss:// or valkeys://", name)
	}
	c.TLS.InsecureSkipVerify = true
	return nil
}

func parseDuration(name, value string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(value))
	if err != nil {
		return 0, errs.Invalidf("option %s must be a duration with a unit, such as 3s or 250ms", name)
	}
	return validate.Duration("option "+name, d)
}

func parseBool(name, value string) (bool, error) {
	b, err := strconv.ParseBool(strings.ToLower(value))
	if err != nil {
		return false, errs.Invalidf("option %s must be true or false", name)
	}
	return b, nil
}

func (c *Config) loadCertificates(ca, cert, key string) error {
	switch {
	case ca+cert+key == "":
		return nil
	case c.TLS == nil:
		return errs.Invalidf("options ca, cert and key need TLS: use rediss:// or valkeys://")
	case ca != "" && c.TLS.InsecureSkipVerify:
		return errs.Invalidf("option ca has no effect when certificate verification is skipped; remove one of them")
	case (cert == "") != (key == ""):
		return errs.Invalidf("options cert and key must be set together")
	}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return errs.Invalidf("option ca: %w", err)
		}
		if c.TLS.RootCAs = x509.NewCertPool(); !c.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return errs.Invalidf("option ca: %q contains no PEM certificate", ca)
		}
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == key {
			// The value is omitted, because it could be the private key instead of its path.
			return errs.Invalidf("option key must be the path of a readable file: %w", pathErr.Err)
		}
		if err != nil {
			return errs.Invalidf("options cert and key: %w", err)
		}
		c.TLS.Certificates = []tls.Certificate{pair}
	}
	return nil
}
