package main

import (
	"net/http"
	"strconv"
	"time"
)

const cookieName = "session"

// getToken returns the session cookie's value. Without a cookie it returns "", which matches no
// session.
func getToken(r *http.Request) string {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// login limits attempts per account, so that guessing from many IP addresses is no faster.
func (s *shop) login(w http.ResponseWriter, r *http.Request) error {
	ctx, user := r.Context(), r.PostFormValue("user")
	attempt, err := s.logins.Allow(ctx, user)
	if err != nil {
		return err
	}
	if !attempt.Allowed {
		w.Header().Set("Retry-After", strconv.Itoa(int(attempt.RetryAfter/time.Second)+1))
		return errTooManyAttempts
	}
	if isValid, err := s.backend.checkPassword(ctx, user, r.PostFormValue("password")); err != nil {
		return err
	} else if !isValid {
		return errInvalidCredentials
	}
	if err := s.logins.Reset(ctx, user); err != nil {
		return err
	}
	token, err := s.sessions.Create(ctx, user, cart{})
	if err != nil {
		return err
	}
	// Behind a proxy that terminates TLS, always set Secure.
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: token, Path: "/", HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode})
	return writeJSON(w, map[string]string{"user": user})
}

// logout revokes the user's sessions on every device.
func (s *shop) logout(w http.ResponseWriter, r *http.Request) error {
	current, err := s.sessions.Get(r.Context(), getToken(r))
	if err != nil {
		return err
	}
	if err := s.sessions.RevokeAll(r.Context(), current.User); err != nil {
		return err
	}
	http.SetCookie(w, &http.Cookie{Name: cookieName, Path: "/", MaxAge: -1})
	w.WriteHeader(http.StatusNoContent)
	return nil
}
