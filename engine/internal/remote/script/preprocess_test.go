package script

import (
	"strings"
	"testing"
)

func TestPreprocess(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ source, expected string }{
		"comments are removed, except inside a string": {
			"-- it's one\nx = '--' -- another\n", "x = '--'\n",
		},
		"a constant may use earlier ones": {
			"local A, B = 0x10, 'x, y'\nlocal C = 2 * A\nreturn C, B\n", "return (2 * (0x10)), ('x, y')\n",
		},
		"a string or a field is not replaced": {
			"local A = 1\nreturn 'A', t.A, t:A(), AB, s..A\n", "return 'A', t.A, t:A(), AB, s..(1)\n",
		},
		"a value computed at run time is not inlined": {
			"local A, B = {}, 1\nlocal C = f(1)\nlocal D, e = 1, 2\n", "local A, B = {}, 1\nlocal C = f(1)\nlocal D, e = 1, 2\n",
		},
		"a function that only an unused one calls is removed": {
			"local function a() return 1 end\nlocal function b()\n  if x then b() end\n  return a()\nend\nreturn 'b'\n", "return 'b'\n",
		},
		"a function that is only passed as a value is kept": {
			"local function a() return 1 end\nlocal function b() end\nreturn pcall(a)\n", "local function a() return 1 end\nreturn pcall(a)\n",
		},
		"the basic variant lacks the extended lines and their functions": {
			"local function c() end\nlocal A = 1\n-- variants: c(A)\nlocal function f() end\nf() -- extended\nreturn A\n",
			"local function c() end\nif c((1)) then return (function()\nlocal function f() end\nf()\nreturn (1)\nend)() end\n" +
				"return (function()\n-- luacheck: ignore 21 23 31\nreturn (1)\nend)()\n",
		},
		"many functions after the last variable are wrapped": {
			"local t = {\n}\n" + strings.Repeat("local function f() t.f = f end\n", 8) + "return f\n",
			"local t = {\n}\nreturn (function()\n" + strings.Repeat("local function f() t.f = f end\n", 8) + "return f\nend)()\n",
		},
	} {
		if actual := assembleFiles(map[string]string{"main": c.source}, "").Source(); actual != c.expected {
			t.Errorf("%s: actual %q, expected %q", name, actual, c.expected)
		}
	}
}
