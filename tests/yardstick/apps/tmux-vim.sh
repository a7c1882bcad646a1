# packages: tmux vim
# Edits a file in a window, with a resize and a suspension on the way.
shows() { tmux capture-pane -p | grep -- "$1"; }
tmux new-session -d -x 80 -y 24 bash
tmux send-keys 'vim -u NONE -N note' Enter
eventually shows '"note"'
tmux send-keys 'ihello' Escape
eventually shows '^hello'
tmux send-keys C-z
eventually shows Stopped
tmux resize-window -x 100 -y 30
tmux send-keys fg Enter
eventually shows '^hello'
tmux send-keys ':put =&columns' Enter ':wq' Enter
eventually test -s note
[ "$(xargs <note)" = 'hello 100' ]
tmux kill-server
