package workspace

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

type jsonChange struct{ Path, Change, Held, Conflict string }

// paths lists the changes for which a field is set.
func (l *lab) paths(field func(jsonChange) string) (all []string) {
	l.Helper()
	var report struct{ Changes []jsonChange }
	if err := json.Unmarshal([]byte(l.redoubt(0, "diff", "--json", "w")), &report); err != nil {
		l.Fatal(err)
	}
	for _, c := range report.Changes {
		if field(c) != "" {
			all = append(all, c.Path)
		}
	}
	return all
}

func changed(c jsonChange) string    { return c.Change }
func held(c jsonChange) string       { return c.Held }
func conflicted(c jsonChange) string { return c.Conflict }

func TestApplyStaysInTheFolder(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`mkdir ../outside swapped; echo dummy > ../outside/f; ln ../outside/f linked; ln ../outside/f moded
			ln -s ../outside/f pointer; ln -s ../outside door; echo old > swapped/f; cp /bin/true setuid; chmod 4755 setuid`)
		outside := l.in(l.top + "/outside")
		before := outside.tree()
		l.guest(`echo guest >> linked; chmod 777 moded; rm pointer door; echo guest > pointer; mkdir door; echo guest > door/f
			ln -s ../outside planted; echo guest > swapped/f; echo guest > swapped/new
			cp /bin/true new; chmod 6755 new; echo >> setuid; chmod 4755 setuid; mkdir group; chmod 2755 group`)
		l.host(`rm -r swapped; ln -s ../outside swapped`)
		l.has(l.redoubt(1, "apply", "w"), "refused swapped:", "refused swapped/f:", "refused swapped/new:")
		l.guest(`rm planted; mkdir planted; echo guest > planted/f`)
		l.redoubt(0, "apply", "--force", "w")
		l.equal("the files outside", outside.tree(), before)
		l.equal("set-ID files", l.host(`find . -perm /6000`), "")
		l.equal("the files inside", l.host(`cat linked pointer door/f planted/f swapped/f; stat -c %a moded`), "dummy\n"+strings.Repeat("guest\n", 5)+"777\n")
	})
}

func TestHostsChangesAreRefused(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`mkdir gains moves vanishes; for f in edited same-size removed deleted moded rewritten touched agreed plain gains/f moves/f; do echo old > $f; done
			head -c 5M /dev/zero > large; cp large large-quiet`)
		l.guest(`for f in edited same-size removed moded rewritten agreed plain made vanishes/f large large-quiet; do echo guest >> $f; done
			rm -r deleted gains; mv moves moved; touch touched`)
		l.host(`echo host >> edited; touch -r same-size ../time; echo OLD > same-size; touch -r ../time same-size; rm removed; echo host > deleted
			chmod +x moded; echo host > made; echo host > gains/new; echo host > moves/f; rmdir vanishes; echo x | dd of=large conv=notrunc status=none
			rm rewritten; echo old > rewritten; echo host > touched; echo guest >> agreed`)
		want := strings.Fields("deleted edited gains large made moded moves moves/f removed same-size vanishes vanishes/f")
		l.equal("the conflicts", l.paths(conflicted), want)
		l.has(l.redoubt(1, "apply", "w"), "refused gains: the host has added new to it", "12 refused")
		l.equal("what is left", l.paths(changed), want)
		l.equal("the host's files", l.host(`cat edited same-size deleted made gains/new moves/f touched moved/f rewritten plain | xargs`),
			"old host OLD host host host host host old old guest old guest\n")
		l.equal("the guest's files", l.guest(`cat edited touched vanishes/f | xargs`), "old guest host guest\n")

		// Even force removes nothing that the guest never saw.
		l.has(l.redoubt(1, "apply", "--force", "w"), "refused gains:")
		l.equal("the forced files", l.host(`cat edited made vanishes/f gains/new | xargs`), "old guest guest guest host\n")
	})
}

func TestWhatWouldRunIsHeld(t *testing.T) {
	harness.SystemTool(t, "git")
	eachUser(t, func(l *lab) {
		l.host(`git init -q; mkdir -p scripts tools/editor hooks payload/workflows docs; echo "# old" | tee scripts/check docs/notes shared.cfg payload/workflows/ci.yml
			ln -s ../../scripts/check .git/hooks/pre-push; ln -s tools/editor .idea; ln -s docs/notes CLAUDE.md; ln -s later/rc .envrc
			git config core.hooksPath hooks; git config include.path ../shared.cfg; git add .; git commit -qm first`)
		before := l.tree()
		l.guest(`put() { for f; do mkdir -p "$(dirname "$f")"; echo '#' >> "$f"; done; }
			put plain scripts/other node_modules/p/.travis.yml; git add plain; git commit -qm second
			put .git/hooks/pre-commit .git/config .git/objects/info/alternates .git/rebase-merge/git-rebase-todo .git/refs/replace/x .git/commondir
			put .gitlab-ci.yml .VSCode/tasks.json a/.Claude/settings.json a/x.code-workspace '.bashrc. ' "$(printf '.c\342\200\214ursor')/x"
			put a/.git b/.GIT/config bare/HEAD bare/objects/x bare/config
			put scripts/check tools/editor/run.xml docs/notes hooks/pre-commit shared.cfg
			mv payload .github; ln -s scripts .husky; ln -s scripts later; ln -s /etc .git/refs/link`)
		wantHeld := l.paths(held)
		l.has(l.redoubt(0, "apply", "w"), "held back .git/hooks/pre-commit:", "--with-held")
		var arrived []string
		for path, file := range l.tree() {
			if file != before[path] && file[0] != 'd' && !strings.HasPrefix(path, ".git/objects/") && !strings.HasPrefix(path, ".git/logs/") {
				arrived = append(arrived, path)
			}
		}
		slices.Sort(arrived)
		l.equal("what arrived", arrived, strings.Fields(".git/COMMIT_EDITMSG .git/index .git/refs/heads/main node_modules/p/.travis.yml plain scripts/other"))
		l.equal("the history", l.host(`[ ! -e .git/objects/info/alternates ]; git fsck --strict 2>&1; git log --format=%s`), "second\nfirst\n")
		l.equal("what is left", l.paths(changed), wantHeld)

		l.has(l.redoubt(0, "apply", "w", ".VSCode"), "applied 0 changes")
		l.has(l.redoubt(0, "apply", "--with-held", "w", ".VSCode/tasks.json"), "applied 2 changes")
		l.host(`[ -f .VSCode/tasks.json ]; [ ! -e .github ]`)
	})
}

func TestARepositoryIsNotMadeInSteps(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.guest(`mkdir -p d/objects d/refs objects refs; echo '[core]' | tee config d/config`)
		l.redoubt(0, "apply", "w")
		l.guest(`echo 'ref: refs/heads/main' | tee HEAD d/HEAD`)
		l.equal("held", l.paths(held), []string{"HEAD", "d/HEAD"})
	})
}

func TestACommitArrivesWholeOrNotAtAll(t *testing.T) {
	harness.SystemTool(t, "git")
	eachUser(t, func(l *lab) {
		l.host(`git init -q; echo 1 > f; git add f; git commit -qm first`)
		l.guest(`git checkout -qb side; echo 2 > f; git commit -qam second; git tag -am tag v1; git gc -q --prune=now`)
		l.has(l.redoubt(0, "apply", "w"), "applied")
		l.isSpent()
		l.equal("the repository", l.host(`git fsck --strict 2>&1; git status --short; git describe; git log --format=%s`), "v1\nsecond\nfirst\n")

		l.guest(`echo 3 > g; git add g; git commit -qm guest; git gc -q --prune=now`)
		l.host(`git commit -q --allow-empty -m host`)
		l.has(l.redoubt(1, "apply", "w"), "the host has changed this repository")
		l.equal("the repository", l.host(`git fsck --strict --no-dangling 2>&1; git log --format=%s`), "host\nsecond\nfirst\n")
	})
}

func TestHistoryIsNotWipedUnasked(t *testing.T) {
	harness.SystemTool(t, "git")
	eachUser(t, func(l *lab) {
		l.host(`git init -q; echo 1 > f; git add f; git commit -qm first`)
		for _, wipe := range []string{`rm -rf .git`, `rm -rf .git; git init -q; git commit -q --allow-empty -m anew`, `mv .git old`} {
			l.guest(wipe)
			l.has(l.redoubt(0, "diff", "--stat", "w"), "deleted; held back: it would wipe")
			for range 2 {
				l.has(l.redoubt(0, "apply", "w"), "held back .git: it would wipe the repository's history")
				l.equal("the history after "+wipe, l.host(`git fsck --strict 2>&1; git log --format=%s`), "first\n")
			}
			l.redoubt(0, "discard", "w")
		}
		l.guest(`rm -rf .git`)
		l.redoubt(0, "apply", "--with-held", "w")
		l.equal("what is left", l.host(`ls -A`), "f\n")
	})
}

func TestAMovedFileStaysUntilItArrives(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`mkdir ci; echo 1 > ci/test.yml; echo 2 > draft; echo 3 > plain`)
		l.guest(`mv ci .github; mv draft final; mv plain moved`)
		l.host(`echo host > final`)
		for range 2 {
			l.has(l.redoubt(1, "apply", "w"), "held back ci/test.yml: its move to .github/test.yml", "refused draft: its move to final")
			l.equal("the host's files", l.host(`ls -A | xargs; cat ci/test.yml draft`), "ci draft final moved\n1\n2\n")
		}
		l.redoubt(0, "apply", "--force", "--with-held", "w")
		l.equal("the host's files", l.host(`ls -A | xargs; cat .github/test.yml final`), ".github final moved\n1\n2\n")
	})
}

func TestTheUsersOwnSettingsLeadToHeldFiles(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`mkdir .git ~/.config nvim; touch bashrc; ln -s "$PWD/bashrc" ~/.bashrc; ln -s "$PWD/nvim" ~/.config; ln -s "$PWD" ~/shortcut
			printf '[core] hooksPath = "a #1" ; ours\r\n[include]\n\tpath = ~/shortcut/more # theirs\n' > .git/config
			printf '[core]\n\thookspath=everywhere\n' > ~/.gitconfig; mkdir "a #1" everywhere`)
		l.guest(`echo x | tee bashrc nvim/init.lua "a #1/pre-commit" everywhere/pre-push more plain`)
		l.equal("held", l.paths(held), []string{"a #1/pre-commit", "bashrc", "everywhere/pre-push", "more", "nvim/init.lua"})
	})
}

func TestHiddenFilesStayOutOfReach(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`mkdir app open; echo dummy-secret | tee .env app/.env app/private.key; echo code > app/main`)
		hide := []string{"--hide", "**/*.key", "--hide", "vault/token"}
		l.guest(`not cat .env; not sh -c 'echo x > .env'; not mkdir .ssh; not mkdir .env; not touch open/new.key; not ln -s app .aws; not ln -s open vault
			echo x > plain; not mv plain .env; not ln plain app/private.key; mkdir d; echo x > d/token; not mv d vault
			not mv app elsewhere; not rm -r app; [ -d app ]; echo early-secret > later`, hide...)
		l.equal("the changes", l.paths(changed), strings.Fields("app/main d d/token later plain"))

		// A rule that comes later hides what the workspace already has.
		l.guest(`not cat later; not ls -d later; not touch later; not rm -r d; not mv d e; [ "$(ls d)" = "" ]`, "--hide", "later", "--hide", "d/token")
		l.redoubt(0, "apply", "w")
		l.equal("the secrets", l.host(`cat .env app/.env app/private.key; grep -rl dummy-secret ../state || :`), strings.Repeat("dummy-secret\n", 3))
	})
}

func TestAGuestCannotReachTheStore(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.state = l.project + "/state"
		l.host(`mkdir state`)
		l.guest(`not ls state/redoubt/workspaces; not mkdir -p state/redoubt/workspaces/other; not mv state elsewhere; echo x > f`)
		l.redoubt(0, "do", "--write", ".", "--", "sh", "-c", "! ls state/redoubt/workspaces && ! echo > state/redoubt/workspaces/w/ledger")
		l.equal("the changes", l.paths(changed), []string{"f"})
		l.host(`chmod g+w state/redoubt/workspaces`)
		l.has(l.redoubt(128, "apply", "w"), "writable by you alone")
	})
}

func TestGuestTextStaysText(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`mkdir gains`)
		l.guest(`bad=$(printf 'a\033[2Jb\342\200\256c\302\233d\233e\rf\ng'); echo "$bad" > text; echo x > "$bad"; ln -s "$bad" link
			mkdir ".vscode" "dir$bad" .git; echo "$bad" | tee ".vscode/$bad" .git/config; rmdir gains`)
		l.host(`touch "gains/$(printf '\033[2J')"`)
		for _, out := range []string{
			l.redoubt(0, "diff", "w"), l.redoubt(0, "diff", "--stat", "w"), l.redoubt(0, "diff", "--json", "w"), l.redoubt(1, "apply", "w"),
		} {
			if strings.ContainsFunc(out, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' }) || strings.Contains(out, "rf\ng") {
				l.Fatalf("not plain text: %q", out)
			}
		}
		l.has(l.redoubt(0, "diff", "w"), `# +a\x1b[2Jb\u202ec`)
	})
}

func TestChangesAreAuditedUnderTheirRealPaths(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`mkdir d; echo old | tee d/f gone emptied; cat d/f`)
		log := l.top + "/audit.jsonl"
		l.guest(`mv d e; echo more >> e/f; rm gone; : > emptied; mkdir new; chmod 700 new; ln e/f new/link; not touch .env; cat e/f`, "--audit-log", log)
		text, err := os.ReadFile(log)
		if err != nil {
			l.Fatal(err)
		}
		var events []string
		for line := range strings.Lines(string(text)) {
			var e struct{ Kind, Op, Path, To, Denied string }
			if err := json.Unmarshal([]byte(line), &e); err != nil {
				l.Fatal(err)
			} else if e.Kind == "file" {
				events = append(events, strings.Join(strings.Fields(strings.ReplaceAll(e.Op+" "+e.Path+" "+e.To+" "+e.Denied, l.project+"/", "")), " "))
			}
		}
		l.equal("the events", slices.Compact(events), []string{
			"rename d e", "write e/f", "remove gone", "write emptied", "mkdir new", "setattr new", "link e/f new/link", "create .env credential",
		})
	})
}
