// SPDX-License-Identifier: BSD-2-Clause
/*
 * inih parses sections, keys and values. This file feeds it lines, to add what inih lacks: CR line
 * ends, '#' comments after a value, indented keys, lines of over 200 bytes and a section without
 * keys. Debian's inih has switches for some of that, but they are globals, which the program that
 * the simulator is loaded into may rely on.
 */
#include "config/ini_file.h"

#include "base/text.h"

#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

#define MOST_LINES 2000
#define LONGEST_LINE 4096
#define LINE_FORMAT "%4095[^\r\n]" /* reads up to LONGEST_LINE - 1 bytes */

struct reader {
	const struct sim_ini *ini;
	FILE *file;
	int line;
	bool failed, in_list;
	char raw[LONGEST_LINE];
	const char *whole_value; /* of a line that is too long for inih */
	struct sim_error *error;
};

/* Returns the closing quote if all of the value in @line is quoted, and otherwise NULL. */
static char *find_closing_quote(char *line)
{
	char *value = line + strcspn(line, "=:#;"), *quote;

	if (*value != '=' && *value != ':')
		return NULL;
	value += 1 + strspn(value + 1, " \t");
	quote = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
	return quote && strchr("#;", quote[1 + strspn(quote + 1, " \t")]) ? quote : NULL;
}

/* '#' and ';' start a comment at the beginning or after white space, outside a quoted value. */
static void cut_comment(char *line)
{
	char *quote = find_closing_quote(line);

	for (char *at = quote ? quote : line; *at; at++) {
		if ((*at == '#' || *at == ';') && (at == line || at[-1] == ' ' || at[-1] == '\t')) {
			*at = '\0';
			return;
		}
	}
}

/* Returns 1 with a line in @reader->raw, 0 at the end, or -EINVAL. */
static int read_line(struct reader *reader)
{
	int length = 0, byte;

	reader->line++;
	if (fscanf(reader->file, LINE_FORMAT "%n", reader->raw, &length) != 1)
		reader->raw[0] = '\0';
	byte = getc(reader->file);
	if (!byte || strlen(reader->raw) != (size_t)length)
		return efasim_refuse(reader->error, "this is not text; save the %s as UTF-8",
				     reader->ini->what);
	if (byte != EOF && byte != '\n' && byte != '\r')
		return efasim_refuse(reader->error, "the line is too long");
	if (byte == '\r' && (byte = getc(reader->file)) != '\n')
		ungetc(byte, reader->file);
	if (ferror(reader->file))
		return efasim_refuse(reader->error, "%s", strerror(errno));
	if (byte == EOF && !length)
		return 0;
	if (reader->line > MOST_LINES)
		return efasim_refuse(reader->error, "the file is too long to be a %s",
				     reader->ini->what);
	/* inih skips a BOM too, but next_line() has to recognise a heading before inih sees it. */
	if (!strncmp(reader->raw, "\xef\xbb\xbf", 3))
		memset(reader->raw, ' ', 3);
	/* Text that is pasted from a page has no-break spaces. */
	for (char *at = reader->raw; (at = strstr(at, "\xc2\xa0")); *at = ' ')
		memmove(at, at + 1, strlen(at));
	cut_comment(reader->raw);
	return 1;
}

static bool opens_list(const struct reader *reader, const char *heading)
{
	char name[64];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(heading + 1, "]"), heading + 1);
	return reader->ini->list_section &&
	       efasim_same_name(efasim_trim(name), reader->ini->list_section);
}

/* Hands inih one line, without its comment and its indentation, which inih would misread. */
static char *next_line(char *line, int size, void *context)
{
	struct reader *reader = context;
	const struct sim_ini *ini = reader->ini;
	int status = reader->failed ? 0 : read_line(reader);
	char *text = efasim_trim(reader->raw);

	if (status > 0 && *text == '[')
		reader->in_list = opens_list(reader, text);
	if (status > 0 && *text && *text != '[' && reader->in_list) {
		status = ini->set(ini->context, ini->list_section, text, reader->error) ? -EINVAL :
											  1;
		*text = '\0';
	}
	reader->failed |= status < 0;
	if (status <= 0)
		return NULL;
	reader->whole_value = NULL;
	snprintf(line, (size_t)size, "%.*s\n", size - 3, text);
	if (strlen(text) > (size_t)size - 3 && strpbrk(line, "=:"))
		reader->whole_value = efasim_trim(strpbrk(text, "=:") + 1);
	return line;
}

static char *unquote(char *value)
{
	const size_t length = strlen(value);

	if (length < 2 || !strchr("\"'", *value) || value[length - 1] != *value)
		return value;
	value[length - 1] = '\0';
	return value + 1;
}

static int on_key(void *context, const char *section, const char *key, const char *value)
{
	struct reader *reader = context;
	char name[256], trimmed[64], copy[LONGEST_LINE];

	snprintf(trimmed, sizeof(trimmed), "%s", section);
	snprintf(name, sizeof(name), "%s%s%s", efasim_trim(trimmed), *section ? "." : "", key);
	snprintf(copy, sizeof(copy), "%s",
		 reader->whole_value ? reader->whole_value :
		 value		     ? value :
				       "");
	reader->failed = reader->ini->set(reader->ini->context, name, unquote(copy), reader->error);
	return !reader->failed;
}

int efasim_ini_read(const struct sim_ini *ini, struct sim_error *error)
{
	struct reader reader = { .ini = ini, .file = fopen(ini->path, "re"), .error = error };
	int bad_line;

	if (!reader.file) {
		efasim_explain_open_failure();
		return efasim_refuse(error, "cannot read %s '%.300s': %s", ini->what, ini->path,
				     strerror(errno));
	}
	bad_line = ini_parse_stream(next_line, &reader, on_key, &reader);
	fclose(reader.file);
	if (bad_line && (!reader.failed || bad_line < reader.line))
		return efasim_refuse(error, "%.300s:%d: expected '[section]' or 'key = value'",
				     ini->path, bad_line);
	if (!reader.failed)
		return 0;
	return ini->keeps_message ?
		       -EINVAL :
		       efasim_refuse_within(error, "%.200s:%d", ini->path, reader.line);
}

const char *efasim_ini_resolve(const char *file, const char *name, char resolved[PATH_MAX])
{
	const char *slash = strrchr(file, '/');

	if (name[0] == '/' || !slash ||
	    efasim_path(resolved, "%.*s/%s", (int)(slash - file), file, name))
		return name;
	return resolved;
}
