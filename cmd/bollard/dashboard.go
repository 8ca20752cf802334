package main

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/internal/doctor"
)

const passwordVariable = "BOLLARD_DASHBOARD_PASSWORD"

func (a *app) newDashboardCommand() *cobra.Command {
	var address string
	var allowWrites bool
	var options dashboard.Options
	c := a.newCommand("dashboard", "Serve the web dashboard", 0, 0, func(ctx context.Context, _ []string) (report, error) {
		options.Logger = slog.New(slog.NewTextHandler(a.stderr, nil))
		options.Authorize = func(_ *http.Request, action dashboard.Action, _ string) bool {
			return allowWrites || action.IsReadOnly()
		}
		mode := "read-only; --allow-writes enables changes"
		if allowWrites {
			mode = "changes are allowed"
		}
		return nil, a.serveDashboard(ctx, address, options, mode)
	})
	c.Long = "Serve the web dashboard until interrupted.\n\nAn address that is not loopback requires a password in " + passwordVariable + "."
	c.Flags().StringVar(&address, "listen", "127.0.0.1:8080", "the `HOST:PORT` to listen on")
	c.Flags().BoolVar(&allowWrites, "allow-writes", false, "allow changes, such as retrying and deleting jobs")
	c.Flags().StringSliceVar(&options.Limiters, "limiter", nil, "the `NAME` of a limiter to link (repeatable)")
	c.Flags().StringSliceVar(&options.Lockers, "locker", nil, "the `NAME` of a locker to link (repeatable)")
	return c
}

func (a *app) serveDashboard(ctx context.Context, address string, options dashboard.Options, mode string) error {
	tcpAddress, err := net.ResolveTCPAddr("tcp", strings.TrimSpace(address))
	if err != nil {
		return usagef("--listen must be HOST:PORT with a host that resolves, such as 127.0.0.1:8080")
	}
	isLoopback := tcpAddress.IP.IsLoopback()
	if !isLoopback && strings.TrimSpace(a.envPassword) == "" {
		return usagef("--listen is not a loopback address, so %s must be set", passwordVariable)
	}
	handler, err := dashboard.New(a.store, options)
	if err != nil {
		return err
	}
	if a.envPassword != "" {
		handler = requirePassword(a.envPassword, handler)
	}
	if isLoopback {
		handler = requireLoopbackHost(handler)
	}
	listener, err := net.ListenTCP("tcp", tcpAddress)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	server := &http.Server{
		Handler: handler, ReadTimeout: 30 * time.Second,
		BaseContext: func(net.Listener) context.Context { return doctor.WithStoreURL(context.Background(), a.url) },
	}
	ctx, stopSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stopSignals()
	a.printNote("the dashboard is at http://%s/ (%s)", listener.Addr(), mode)
	serveErr := make(chan error, 1)
	go func() { serveErr <- server.Serve(listener) }()
	select {
	case err := <-serveErr:
		return err
	case <-ctx.Done():
	}
	// Changes in progress may finish. A browser's unused connection would delay Shutdown by 5 s.
	shutdownCtx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_ = server.Shutdown(shutdownCtx)
	return server.Close()
}

// requireLoopbackHost prevents DNS rebinding, in which another site's name resolves to loopback so
// that its scripts can read the dashboard. The port may differ, as it does through an SSH tunnel.
func requireLoopbackHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() && !strings.EqualFold(host, "localhost") {
			http.Error(w, "The Host header must be localhost or a loopback address.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// requirePassword uses HTTP Basic authentication, with any user name. It compares hashes, so that
// the time does not depend on the password's length.
func requirePassword(password string, next http.Handler) http.Handler {
	expectedHash := sha256.Sum256([]byte(password))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, actual, _ := r.BasicAuth()
		if actualHash := sha256.Sum256([]byte(actual)); subtle.ConstantTimeCompare(actualHash[:], expectedHash[:]) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="Bollard", charset="UTF-8"`)
			http.Error(w, "Enter any user name, and the password in "+passwordVariable+".", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
