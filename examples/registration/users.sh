#!/bin/sh
# The tools of the registration workflow: users.sh ACTION ARGUMENT...
set -eu
cd state

# Status 65 tells Rienda that the answer is no, and that nothing was changed.
refuse() {
    printf '%s\n' "$1" >&2
    exit 65
}

case $1 in
record)
    # A link is made whole or not at all, and never over another file. The call id in the record
    # tells a repeat of this call from another user who wants the same name.
    mkdir -p users
    draft=users/.$RIENDA_CALL_ID
    printf 'email: %s\ncall: %s\n' "$3" "$RIENDA_CALL_ID" >"$draft"
    trap 'rm -f "$draft"' EXIT
    ln "$draft" "users/$2" 2>/dev/null || grep -qF "$RIENDA_CALL_ID" "users/$2" || refuse "the name $2 is taken"
    ;;
forget)
    rm -f "users/$2"
    ;;
make-folder)
    mkdir -p "home/$2"
    printf 'home/%s\n' "$2"
    ;;
remove-folder)
    [ ! -d "home/$2" ] || rmdir "home/$2" || refuse "home/$2 is not empty"
    ;;
welcome)
    case $2 in *.invalid) refuse "no mail server takes mail for $2" ;; esac
    printf 'To: %s\nSubject: Welcome\n\nYour files are in %s.\n\n' "$2" "$3" >>outbox.txt
    ;;
subscribe)
    printf '%s\n' "$2" >>list.txt
    printf 'subscribed %s\n' "$2"
    ;;
*)
    refuse "there is no action $1"
    ;;
esac
