<?php // The demo's FastCGI back end answers in place of this script.
