package session_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alexedwards/scs/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/session"
)

var _ scs.CtxStore = (*session.SCSStore)(nil)

// scsFixture is a service behind the scs middleware. A request's path is a list of steps,
// and its reply is the session's user.
type scsFixture struct {
	*testing.T
	store           *session.SCSStore
	url             string
	paused, resumed chan struct{}
}

func newSCSFixture(t *testing.T, s bollard.Store) *scsFixture {
	manager := scs.New()
	manager.IdleTimeout = time.Hour // so that every request saves
	manager.ErrorFunc = func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
	f := &scsFixture{T: t, paused: make(chan struct{}), resumed: make(chan struct{})}
	f.store = testutil.Must(session.NewSCSStore(s, "web", session.SCSOptions{User: func(data []byte) (string, error) {
		_, values, err := manager.Codec.Decode(data)
		user, _ := values["user"].(string)
		return user, err
	}}))
	manager.Store = f.store
	server := httptest.NewServer(manager.LoadAndSave(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		for step := range strings.SplitSeq(r.URL.Path[1:], "/") {
			switch step {
			case "":
			case "renew":
				assertAllMatch(t, nil, manager.RenewToken(ctx))
			case "derive": // as a timeout's middleware does
				var cancel context.CancelFunc
				ctx, cancel = context.WithCancel(ctx)
				defer cancel()
			case "logout":
				assertAllMatch(t, nil, manager.Destroy(ctx))
			case "revoke":
				assertAllMatch(t, nil, f.store.RevokeAll(ctx, manager.GetString(ctx, "user")))
			case "revoke-others":
				assertAllMatch(t, nil, f.store.RevokeAll(ctx, manager.GetString(ctx, "user"), manager.Token(ctx)))
			case "pause":
				f.paused <- struct{}{}
				<-f.resumed
			default:
				manager.Put(ctx, "user", step)
			}
		}
		_, _ = io.WriteString(reply, manager.GetString(ctx, "user"))
	})))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *scsFixture) login(user string) *http.Client {
	browser := &http.Client{Jar: testutil.Must(cookiejar.New(nil))}
	f.assertUser(browser, "renew/"+user, user)
	return browser
}

func (f *scsFixture) sendRequest(browser *http.Client, steps string) string {
	r, err := browser.Get(f.url + "/" + steps)
	if err != nil {
		return err.Error()
	}
	defer r.Body.Close()
	return string(testutil.Must(io.ReadAll(r.Body)))
}

func (f *scsFixture) assertUser(browser *http.Client, steps, user string) {
	f.Helper()
	if actual := f.sendRequest(browser, steps); actual != user {
		f.Errorf("/%s: actual %q, expected %q", steps, actual, user)
	}
}

// runWhilePaused runs action while a request is paused, and returns the response body.
func (f *scsFixture) runWhilePaused(browser *http.Client, steps string, action func()) string {
	reply := make(chan string)
	go func() { reply <- f.sendRequest(browser, steps) }()
	<-f.paused
	action()
	f.resumed <- struct{}{}
	return <-reply
}

func (f *scsFixture) assertSessionCount(user string, sessions int) {
	f.Helper()
	if actual := len(testutil.Must(f.store.List(f.Context(), user))); actual != sessions {
		f.Errorf("%s has %d sessions, expected %d", user, actual, sessions)
	}
}

func TestSCSStore_WithMiddleware(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t, testserver.Any)
	for name, test := range map[string]func(*scsFixture, bollard.Store){
		"a cookie lasts from login to logout, through a renewal": func(f *scsFixture, _ bollard.Store) {
			ann := f.login("ann")
			f.assertUser(ann, "renew", "ann")
			f.assertUser(ann, "derive/renew", "ann")
			f.assertUser(ann, "", "ann")
			f.assertSessionCount("ann", 1)
			f.assertUser(ann, "logout", "")
			f.assertUser(ann, "", "")
			f.assertSessionCount("ann", 0)
		},
		"a slow request does not undo a logout in any process, even by renewing": func(f *scsFixture, s bollard.Store) {
			for _, other := range []*scsFixture{f, newSCSFixture(f.T, s)} {
				for _, slow := range []string{"pause", "pause/renew", "derive/pause/renew"} {
					for _, logout := range []string{"logout", "derive/logout"} {
						ann := f.login("ann")
						f.runWhilePaused(ann, slow, func() { other.assertUser(ann, logout, "") })
						f.assertUser(ann, "", "")
						f.assertSessionCount("ann", 0)
					}
				}
			}
		},
		"of two renewals that overlap, the first wins": func(f *scsFixture, s bollard.Store) {
			ann, first := f.login("ann"), make(chan string)
			slow := newSCSFixture(f.T, s)
			if reply := slow.runWhilePaused(ann, "pause/renew", func() {
				go func() { first <- f.sendRequest(ann, "renew/pause") }()
				<-f.paused
			}); !strings.Contains(reply, "conflict") {
				f.Errorf("the second renewal returned %q", reply)
			}
			f.resumed <- struct{}{}
			<-first
			f.assertUser(ann, "", "ann")
			f.assertSessionCount("ann", 1)
		},
		"a slow request does not undo a revocation, even by renewing": func(f *scsFixture, s bollard.Store) {
			for _, steps := range []string{"pause", "pause/renew", "renew/pause", "pause/bob"} {
				ann := f.login("ann")
				f.runWhilePaused(ann, steps, func() { assertAllMatch(f.T, nil, newWebManager(s).RevokeAll(context.Background(), "ann")) })
				f.assertUser(ann, "", "")
				f.assertSessionCount("ann", 0)
			}
		},
		"of two renewals one wins, and its cookie stays": func(f *scsFixture, _ bollard.Store) {
			ann := f.login("ann")
			if reply := f.runWhilePaused(ann, "pause/renew", func() { f.assertUser(ann, "renew", "ann") }); !strings.Contains(reply, "conflict") {
				f.Errorf("the second renewal returned %q", reply)
			}
			f.assertUser(ann, "", "ann")
			f.assertSessionCount("ann", 1)
		},
		"a request can end its user's other sessions, and stay logged in": func(f *scsFixture, _ bollard.Store) {
			ann, bob := f.login("ann"), f.login("bob")
			for _, steps := range []string{"revoke-others", "revoke/renew", "renew/revoke-others"} {
				phone := f.login("ann")
				f.assertUser(ann, steps, "ann")
				f.assertUser(ann, "", "ann")
				f.assertUser(phone, "", "")
			}
			f.assertUser(bob, "", "bob")
		},
		"a session follows a change of user under one token": func(f *scsFixture, _ bollard.Store) {
			browser := f.login("ann")
			f.assertUser(browser, "bob", "bob")
			f.assertSessionCount("ann", 0)
			f.assertUser(browser, "", "bob")
			assertAllMatch(f.T, nil, f.store.Revoke(f.Context(), "bob", testutil.Must(f.store.List(f.Context(), "bob"))[0].ID))
			f.assertUser(browser, "", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			prefix := "&timeout=30s&prefix=" + strings.ReplaceAll(name, " ", "-")
			for _, url := range []string{"memory://", cluster.URL("redis") + prefix, cluster.URL("valkey") + prefix + "2"} {
				s := openStore(t, url)
				test(newSCSFixture(t, s), s)
			}
		})
	}
}

func TestSCSStore_KeepsLogoutAfterEviction(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	f := newSCSFixture(t, openStore(t, server.URL("redis")+"?timeout=30s"))
	ann := f.login("ann")
	f.runWhilePaused(ann, "pause", func() {
		f.assertUser(ann, "logout", "")
		server.Do("FLUSHALL")
	})
	f.assertUser(ann, "", "")
}

func TestSCSStore_ExpiryAndOutage(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := memory.New(memory.Options{})
		defer s.Close()
		store := testutil.Must(session.NewSCSStore(s, "web", session.SCSOptions{}))
		assertFind := func(token string, expected bool, target error) {
			t.Helper()
			if _, found, err := store.Find(token); found != expected || !errors.Is(err, target) {
				t.Errorf("actual %v, %v; expected %v, %v", found, err, expected, target)
			}
		}
		for range 5 {
			assertAllMatch(t, nil, store.Commit("t", []byte("data"), time.Now().Add(3*time.Hour)))
			time.Sleep(3*time.Hour - time.Millisecond)
			assertFind("t", true, nil)
		}
		time.Sleep(time.Millisecond)
		assertFind("t", false, nil)

		later := time.Now().Add(time.Hour)
		assertAllMatch(t, nil, store.Commit("u", nil, later), store.Delete("u"), store.Commit("u", nil, later), store.Delete(""))
		assertFind("u", false, nil)
		assertAllMatch(t, bollard.ErrInvalid, testutil.ErrorOf(store.AllCtx(t.Context())))
		s.SetError(errors.New("down"))
		assertFind("t", false, bollard.ErrUnavailable)
	})
}

func TestSCSStore_RequiresUserOptionToRevoke(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), testutil.Must(session.NewSCSStore(openStore(t, "memory://"), "web", session.SCSOptions{}))
	for _, err := range []error{store.RevokeAll(ctx, "ann"), store.Revoke(ctx, "ann", "id"), testutil.ErrorOf(store.List(ctx, "ann"))} {
		testutil.RequireErrorContains(t, err, bollard.ErrInvalid, "SCSOptions.User")
	}
}

func TestSCSStore_RevokeAllKeepsTokenWithHashTokenInStore(t *testing.T) {
	t.Parallel()
	manager := scs.New()
	store := testutil.Must(session.NewSCSStore(memory.New(memory.Options{}), "web", session.SCSOptions{
		User: func([]byte) (string, error) { return "alice", nil },
	}))
	manager.Store, manager.HashTokenInStore = store, true
	var tokens [2]string
	for i := range tokens {
		ctx := testutil.Must(manager.Load(t.Context(), ""))
		manager.Put(ctx, "user", "alice")
		var err error
		tokens[i], _, err = manager.Commit(ctx)
		assertAllMatch(t, nil, err)
	}
	assertAllMatch(t, nil, store.RevokeAll(t.Context(), "alice", tokens[0]))
	for i, expected := range []string{"alice", ""} {
		if actual := manager.GetString(testutil.Must(manager.Load(t.Context(), tokens[i])), "user"); actual != expected {
			t.Errorf("session %d has the user %q; expected %q", i, actual, expected)
		}
	}
}
