package main

import (
	"context"
	"errors"
	"log/slog"
)

// backend is what the shop keeps outside Bollard: its database and its mail server.
type backend interface {
	checkPassword(ctx context.Context, user, password string) (bool, error)
	findProduct(ctx context.Context, id string) (product, error)
	sendMail(ctx context.Context, to, text string) error
}

type product struct {
	Name  string `json:"name"`
	Cents int64  `json:"cents"`
}

var errNoProduct = errors.New("no such product")

// demoBackend has two users and two products, and logs its mail.
type demoBackend struct{}

func (demoBackend) checkPassword(_ context.Context, user, password string) (bool, error) {
	return (user == "ann" || user == "bob") && password == "demo", nil
}

var catalog = map[string]product{"rope": {"Mooring rope", 2400}, "fender": {"Fender", 3900}}

func (demoBackend) findProduct(_ context.Context, id string) (product, error) {
	p, ok := catalog[id]
	if !ok {
		return product{}, errNoProduct
	}
	return p, nil
}

func (demoBackend) sendMail(ctx context.Context, to, text string) error {
	slog.InfoContext(ctx, "mail", "to", to, "text", text)
	return nil
}
