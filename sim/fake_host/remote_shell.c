// SPDX-License-Identifier: BSD-2-Clause
/*
 * efasim-ssh, which a run also has on PATH as `ssh`. It takes OpenSSH's command line. For a
 * simulated node it runs the command in a shell on that node, and for any other host it becomes the
 * real ssh.
 */
#include "base/paths.h"
#include "config/settings.h"
#include "fake_host/host.h"
#include "fake_host/mpirun.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXIT_SSH_FAILED 255

#define OPTIONS_WITH_VALUES "BbcDEeFIiJLlmOoPpQRSWw"
#define OPTIONS_WITHOUT_VALUES "1246AaCfGgKkMNnqsTtVvXxYy"
/* These ask for something other than a command: a tunnel, a subsystem, or a master connection. */
#define UNSUPPORTED_OPTIONS "DGLNORWsw"

struct request {
	const char *destination;
	char **command;
	bool no_input, background;
	bool is_for_ssh; /* the command line is wrong, or asks about ssh itself */
	char unsupported;
};

/* Takes the options in one word, and a value from the next. Returns the word after them. */
static char **parse_options(char **words, struct request *request)
{
	for (const char *letter = *words++ + 1; *letter; letter++) {
		request->no_input |= *letter == 'n' || *letter == 'f';
		request->background |= *letter == 'f';
		request->is_for_ssh |= *letter == 'V' || *letter == 'Q' ||
				       !strchr(OPTIONS_WITH_VALUES OPTIONS_WITHOUT_VALUES, *letter);
		if (strchr(UNSUPPORTED_OPTIONS, *letter))
			request->unsupported = *letter;
		if (strchr(OPTIONS_WITH_VALUES, *letter)) {
			request->is_for_ssh |= !letter[1] && !*words;
			return words + (!letter[1] && *words);
		}
	}
	return words;
}

/* As in OpenSSH, options may also follow the destination, unless "--" has ended them. */
static struct request parse_request(char **words)
{
	struct request request = { 0 };
	bool options_ended = false;

	while (*words) {
		if (!options_ended && !strcmp(*words, "--")) {
			options_ended = true;
			words++;
		} else if (!options_ended && (*words)[0] == '-' && (*words)[1]) {
			words = parse_options(words, &request);
		} else if (!request.destination) {
			request.destination = *words++;
		} else {
			break;
		}
	}
	request.command = words;
	return request;
}

/* A destination is [USER@]HOST or ssh://[USER@]HOST[:PORT]. */
static bool find_destination(const char *destination, uint32_t *node)
{
	const bool is_uri = !strncmp(destination, "ssh://", 6);
	const char *user_end = strrchr(destination, '@');
	const char *host = user_end ? user_end + 1 : destination + (is_uri ? 6 : 0);
	char name[PATH_MAX];

	return !efasim_path(name, "%.*s", (int)strcspn(host, is_uri ? ":/" : ""), host) &&
	       host_find_name_or_address(name, node);
}

/* Another installation's remote shell may be on PATH too, so the file's name decides. */
static bool is_real_ssh(const char *path)
{
	char target[PATH_MAX];
	struct stat file;

	return !stat(path, &file) && S_ISREG(file.st_mode) && !access(path, X_OK) &&
	       realpath(path, target) && strcmp(strrchr(target, '/') + 1, REMOTE_SHELL) != 0;
}

static int become_real_ssh(char **words, const char *destination)
{
	static char path[PATH_MAX];
	const char *folder = getenv("PATH");

	for (folder = folder ? folder : "/usr/bin:/bin"; folder;) {
		const int length = (int)strcspn(folder, ":");

		if (!efasim_path(path, "%.*s%sssh", length, folder, length ? "/" : "./") &&
		    is_real_ssh(path)) {
			words[0] = path;
			execv(path, words);
			efasim_say("cannot run %s: %s", path, strerror(errno));
			return EXIT_SSH_FAILED;
		}
		folder = folder[length] ? folder + length + 1 : NULL;
	}
	efasim_say("ssh: '%s' is not a simulated node, such as %s, and PATH has no other ssh",
		   destination ? destination : "", host_name_of(1).text);
	return EXIT_SSH_FAILED;
}

/* Returns the user's shell, unless that is one such as nologin. */
static const char *choose_shell(void)
{
	const char *wanted = getenv("SHELL"), *listed = NULL;

	while (wanted && (listed = getusershell()) && strcmp(listed, wanted) != 0)
		;
	endusershell();
	return listed && !access(wanted, X_OK) ? wanted : "/bin/sh";
}

/* Returns the words with a space between each two, as ssh sends them, or NULL. */
static char *join_words(char **words)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	for (char **word = words; *word; word++)
		fprintf(out, "%s%s", word == words ? "" : " ", *word);
	return fclose(out) ? NULL : text;
}

static int move_to_node(uint32_t node)
{
	const struct in_addr from = host_address_of(host_own_node()), to = host_address_of(node);
	char client[INET_ADDRSTRLEN], server[INET_ADDRSTRLEN], connection[64], number[16];

	snprintf(connection, sizeof(connection), "%s 0 %s 22",
		 inet_ntop(AF_INET, &from, client, sizeof(client)),
		 inet_ntop(AF_INET, &to, server, sizeof(server)));
	snprintf(number, sizeof(number), "%u", node);
	return setenv("SSH_CONNECTION", connection, 1) || setenv("EFASIM_NODE", number, 1) ||
	       (getenv("HOSTNAME") && setenv("HOSTNAME", host_name_of(node).text, 1));
}

static int close_input(void)
{
	const int fd = open("/dev/null", O_RDONLY);

	return fd < 0 || (fd != STDIN_FILENO && (dup2(fd, STDIN_FILENO) < 0 || close(fd)));
}

static int run_on_node(const struct request *request, uint32_t node)
{
	const char *shell = choose_shell();
	char *command = join_words(request->command);
	const pid_t child = request->background ? fork() : 0;

	if (command && !child && !move_to_node(node) && !(request->no_input && close_input()))
		execl(shell, shell, *command ? "-c" : NULL, command, NULL);
	if (child <= 0)
		efasim_say("ssh: cannot run %s on %s: %s", shell, host_name_of(node).text,
			   strerror(errno));
	free(command);
	return child > 0 ? 0 : EXIT_SSH_FAILED;
}

int main(int count, char **words)
{
	const struct request request = parse_request(words + 1);
	uint32_t node;

	if (request.is_for_ssh || !request.destination ||
	    !find_destination(request.destination, &node))
		return become_real_ssh(words, request.destination);
	if (!request.unsupported)
		return run_on_node(&request, node);
	efasim_say("ssh: %s is a simulated node, which runs commands but does not take -%c",
		   host_name_of(node).text, request.unsupported);
	return EXIT_SSH_FAILED;
}
