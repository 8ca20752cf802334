package testserver

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy is a TCP proxy to a standalone server that injects faults.
type Proxy struct {
	Addr string

	t              TB
	rewrite        commandRewriter // if nil, requests are forwarded verbatim
	delay          atomic.Int64
	remainingDrops atomic.Int64

	mu       sync.Mutex // guards the fields below
	target   string
	listener net.Listener
	conns    map[net.Conn]*connState
	resumed  chan struct{} // closed unless the proxy hangs
}

// connState is the state of one proxied connection.
type connState struct {
	isSilent, resetsOnRequest atomic.Bool
}

// StartProxy forwards connections to target until the test ends.
func StartProxy(t TB, target string) *Proxy {
	t.Helper()
	return startProxy(t, target, nil)
}

func startProxy(t TB, target string, rewrite commandRewriter) *Proxy {
	t.Helper()
	p := &Proxy{
		Addr: "127.0.0.1:" + ReservePort(t), t: t, target: target, rewrite: rewrite,
		conns: map[net.Conn]*connState{}, resumed: make(chan struct{}),
	}
	p.Restore()
	t.Cleanup(func() {
		p.RefuseConnections()
		p.resumeForwarding()
	})
	return p
}

// URL is the proxy's URL for the engine with the given scheme.
func (p *Proxy) URL(scheme string) string { return scheme + "://" + p.Addr }

// SetLatency adds latency d in each direction, without limiting throughput.
func (p *Proxy) SetLatency(d time.Duration) { p.delay.Store(int64(d)) }

// DropReplies lets the next n script calls run, and closes each connection instead of forwarding
// the reply.
func (p *Proxy) DropReplies(n int) { p.remainingDrops.Store(int64(n)) }

// Hang accepts connections but forwards no data until Restore. Buffered requests then reach the
// server, even if their sender has timed out.
func (p *Proxy) Hang() {
	p.resumeForwarding()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resumed = make(chan struct{})
}

// CloseConnections closes the open connections.
func (p *Proxy) CloseConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		_ = conn.Close()
	}
}

// SetTarget forwards new connections to target, as after a change of a DNS record. Open
// connections keep their server.
func (p *Proxy) SetTarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// SilenceConnections discards all further data of the open connections, without closing them.
func (p *Proxy) SilenceConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, state := range p.conns {
		state.isSilent.Store(true)
	}
}

// ResetOnNextRequest makes each open connection answer its next request with a TCP reset, as a NAT
// does after it has removed the connection's entry.
func (p *Proxy) ResetOnNextRequest() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, state := range p.conns {
		state.resetsOnRequest.Store(true)
	}
}

// RefuseConnections closes the open connections, and refuses new ones until Restore.
func (p *Proxy) RefuseConnections() {
	p.mu.Lock()
	if p.listener != nil {
		closeListener(p.t, p.listener)
		p.listener = nil
	}
	p.mu.Unlock()
	p.CloseConnections()
}

// Restore ends Hang and RefuseConnections.
func (p *Proxy) Restore() {
	p.t.Helper()
	p.resumeForwarding()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		return
	}
	l, err := net.Listen("tcp", p.Addr)
	if err != nil {
		p.t.Fatalf("%v", err)
	}
	p.listener = l
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
}

func (p *Proxy) resumeForwarding() {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.resumed:
	default:
		close(p.resumed)
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	open, state := p.listener != nil, new(connState)
	p.conns[client] = state
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.conns, client)
	}()
	if !open {
		return
	}

	var script atomic.Bool // a script call awaits its reply
	go func() {
		var requests io.Reader = client
		if p.rewrite != nil {
			requests = &rewritingReader{source: bufio.NewReader(client), rewrite: p.rewrite}
		}
		p.forward(requests, server, state, func(data []byte) bool {
			if state.resetsOnRequest.Load() {
				_ = client.(*net.TCPConn).SetLinger(0)
				_ = client.Close()
				return false
			}
			if p.remainingDrops.Load() > 0 && bytes.Contains(data, []byte("\r\nEVAL")) {
				script.Store(true)
			}
			return true
		})
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	p.forward(server, client, state, func(data []byte) bool {
		ran := script.Swap(false) && !bytes.HasPrefix(data, []byte("-NOSCRIPT"))
		return !ran || p.remainingDrops.Add(-1) < 0
	})
}

// forward copies data until a connection fails or shouldForward reports false.
func (p *Proxy) forward(from io.Reader, to net.Conn, state *connState, shouldForward func([]byte) bool) {
	type chunk struct {
		data      []byte
		deliverAt time.Time
	}
	chunks, done := make(chan chunk, 4096), make(chan struct{})
	go func() {
		defer close(done)
		sleep, stop := newSleeper()
		defer stop()
		for c := range chunks {
			if wait := time.Until(c.deliverAt); wait > 0 {
				sleep(wait)
			}
			p.mu.Lock()
			resumed := p.resumed
			p.mu.Unlock()
			<-resumed
			_, _ = to.Write(c.data) // the opposite direction detects a failure
		}
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !shouldForward(buffer[:n]) {
			break
		}
		if !state.isSilent.Load() {
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(p.delay.Load()))}
		}
	}
	close(chunks)
	<-done
}
