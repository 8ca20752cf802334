package script

import (
	"errors"
	"testing"
	"testing/fstest"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// assembleFiles returns the script whose entry file is sources["main"]. It may include common/errors.
func assembleFiles(sources map[string]string, mode Mode) *Script {
	files := fstest.MapFS{"lua/common/errors.lua": {Data: testutil.Must(luaFiles.ReadFile("lua/common/errors.lua"))}}
	for name, source := range sources {
		files["lua/"+name+".lua"] = &fstest.MapFile{Data: []byte(source)}
	}
	return newFromFS(files, "main", mode)
}

func TestScript_IncludesEachFileOnce(t *testing.T) {
	t.Parallel()
	s := assembleFiles(map[string]string{
		"main": "-- include: a\n-- include: b\nreturn x + y\n",
		"a":    "-- include: b\nlocal y = x\n",
		"b":    "local x = 1\n",
	}, DenyOOM)
	testutil.RequireEqual(t, s.Source(), "#!lua\nlocal x = 1\nlocal y = x\nreturn x + y\n")
}

func TestExplainError_NamesFileAndLine(t *testing.T) {
	t.Parallel()
	s := assembleFiles(map[string]string{
		"main": `-- include: common/errors
-- include: part/fail
local ok, err = pcall(fail, ARGV[1])
if not ok and ARGV[1] == 'typo' then require_corrupt(err) end
fail(ARGV[1])
`,
		"part/fail": `-- A comment, which is not sent.

local function fail(kind)
  if kind == 'typo' then return ARGV.missing.field end
  if kind == 'command' then redis.call('GET') end
  raise_corrupt('k', 'has 3 bytes, expected 60')
end
`,
	}, AllowOOM)
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			client := testserver.Start(t, flavor).Client
			runScript := func(kind string, readOnly bool) error {
				return s.ExplainError(client.Eval(t.Context(), s.Source(), nil, kind).Err().Error(), readOnly)
			}
			err := runScript("typo", false)
			testutil.RequireErrorContains(t, err, bollard.ErrOutcomeUnknown, "script main failed at part/fail.lua:4: attempt to index field 'missing'")
			testutil.RequireEqual(t, errors.Is(err, bollard.ErrCorrupt), false, "a Lua error matches ErrCorrupt")
			testutil.RequireErrorContains(t, runScript("command", false), bollard.ErrOutcomeUnknown, "part/fail.lua:5: ", "number of args")
			testutil.RequireEqual(t, runScript("corrupt", true).Error(), `corrupt data: key "k" has 3 bytes, expected 60`)
			testutil.RequireErrorIs(t, runScript("corrupt", false), bollard.ErrCorrupt, bollard.ErrOutcomeUnknown)
		})
	}
}
